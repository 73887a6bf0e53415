import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import cupy_kernels as ck
from tests.conv.oracle import DTYPES, random_array
from tests.linear.oracle import check_matmul, matrices
from tests.support.arrays import generators, laid_out, layouts, writable_layouts
from tests.support.cases import BF16, F16, F32
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch

sizes = st.sampled_from([1, 2, 3, 8, 17])
batches = mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3)


@st.composite
def operand_shapes(draw):
    (first, second), (m, k, n) = draw(batches).input_shapes, draw(st.tuples(sizes, sizes, sizes))
    a, b = (*first, m, k), (*second, k, n)
    return draw(st.sampled_from([(a, b), (a, b), (a, b), ((k,), b), (a, (k,)), ((k,), (k,))]))


@given(operand_shapes(), st.tuples(layouts, layouts, layouts), generators)
def test_any_shapes_and_views(backend, shapes, views, random):
    check_matmul(backend, *matrices(random, *shapes, F32, views))


@given(operand_shapes(), st.sampled_from(DTYPES), st.tuples(layouts, layouts, layouts), generators)
def test_any_dtype(native, shapes, dtype, views, random):
    check_matmul(native, *matrices(random, *shapes, dtype, views))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype(backend, dtype):
    check_matmul(backend, *matrices(np.random.default_rng(0), (3, 9, 16), (3, 16, 24), dtype))


@pytest.mark.parametrize(
    "shapes", [((2, 5, 8), (8, 3)), ((8,), (8, 30)), ((3, 1, 2, 4), (2, 4, 1))]
)
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "stepped"])
def test_complex_gradients_are_conjugated(backend, shapes, layout):
    check_matmul(backend, *matrices(np.random.default_rng(0), *shapes, "F", [layout] * 3))


@given(operand_shapes(), st.sampled_from([F32, np.dtype("F")]), writable_layouts, generators)
def test_any_out(backend, shapes, dtype, layout, random):
    a, b, dy = matrices(random, *shapes, dtype)
    out = backend.put(laid_out(np.full_like(dy, np.nan), layout))
    assert ck.matmul(*backend.put_all(a, b), out=out) is out
    np.testing.assert_allclose(backend.get(out), a @ b, 1e-4, 1e-5)


def test_out_may_be_an_operand(backend):
    a, b, _ = matrices(np.random.default_rng(0), (8, 8), (8, 8), F32)
    expected, placed = backend.call(ck.matmul, a, b), backend.put(a)
    assert_same(backend.get(ck.matmul(placed, backend.put(b), out=placed)), expected)


@pytest.mark.parametrize("dtype", [F32, np.dtype("F")], ids=str)
def test_no_terms_give_zeros_in_a_dirty_out(backend, dtype):
    a, b = backend.put_all(np.ones((10, 1, 0), dtype), np.ones((10, 0, 432), dtype))
    out = ck.matmul(a, b, out=backend.put(np.full((10, 1, 432), np.nan, dtype)))
    assert_same(backend.get(out), np.zeros((10, 1, 432), dtype))


@pytest.mark.parametrize(
    "shapes", [((0, 3), (3, 2)), ((2, 3), (3, 0)), ((0, 2, 3), (3, 4)), ((2, 3), (0, 3, 4))]
)
def test_an_empty_result_has_gradients_of_zero(backend, shapes):
    check_matmul(backend, *matrices(np.random.default_rng(0), *shapes, F32))


def test_padding_spreads_no_nan(backend):
    a, b = np.ones((3, 5), F16), np.ones((5, 3), F16)
    a[0, 0], b[4, 1] = np.nan, np.inf
    expected = np.array([[np.nan] * 3, [5, np.inf, 5], [5, np.inf, 5]], F16)
    assert_same(backend.call(ck.matmul, a, b), expected)


def test_a_broadcast_gradient_is_rounded_once(backend):
    """Added up in bfloat16, the ones would stop at 256."""
    a, b = np.ones((1000, 1, 1), BF16), np.ones((1, 1), BF16)
    assert backend.call(ck.matmul_backward, a, a, b)[1].item() == 1000


def test_a_number_is_the_gradient_of_a_dot_product(backend):
    a = random_array(np.random.default_rng(0), (8,), F16, scale=0.1)
    _, pullback = ck.vjp(ck.matmul, *backend.put_all(a, a))
    assert_same(backend.get(pullback(65536.0).da), (a.astype(F32) * 65536).astype(F16))


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ((2, 3), (4, 5), r"\(2, 3\) and b has shape \(4, 5\), so a's 3 columns do not match b's 4"),
        ((2, 3), (4,), "a's 3 columns do not match b's 4 rows"),
        ((2, 1, 3), (5, 3, 1), "batch axes of 2 and 5 do not broadcast"),
        ((), (3,), "each needs at least one axis"),
    ],
)
def test_mismatched_shapes(backend, a, b, message):
    with pytest.raises(ValueError, match=message):
        backend.call(ck.matmul, np.ones(a), np.ones(b))


def test_mismatched_dtypes(backend):
    with pytest.raises(TypeError, match="b is float32, but a is float16"):
        backend.call(ck.matmul, np.ones((2, 2), F16), np.ones((2, 2), F32))


@pytest.mark.parametrize("dtype", ["d", "D"])
@pytest.mark.parametrize("shapes", [((2, 1, 4, 3), (5, 3, 2)), ((3,), (2, 3, 4)), ((4, 3), (3,))])
def test_agrees_with_torch(native, torch, shapes, dtype):
    a, b, _ = matrices(np.random.default_rng(0), *shapes, dtype)
    assert_agrees_with_torch(native, ck.matmul, torch.matmul, {"a": a, "b": b})
