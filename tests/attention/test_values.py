"""Attention and its gradients against the formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.attention.oracle import arrays, check, run
from tests.support.arrays import FLOATS, floats, generators, layouts, normal
from tests.support.backends import NumpyBackend
from tests.support.cases import BF16, F16, F32, F64
from tests.support.compare import assert_same, eps

# Short enough for the kernel without TMA, and long enough for Hopper's.
SHORT_AND_LONG = pytest.mark.parametrize(("length", "dim"), [(40, 32), (150, 64)])


@st.composite
def calls(draw, dtypes, dims, longest, has_modifiers=None):
    random, dtype, dim = draw(generators), draw(dtypes), draw(dims)
    heads = draw(st.sampled_from([(1,), (3,), (2, 2), (2, 1, 2, 1)]))
    queries, keys = (draw(st.integers(1, longest)) for _ in range(2))
    sizes = queries, keys, dim, draw(st.just(dim) | dims), draw(st.sampled_from([1, 1, 3]))
    call = arrays(random, dtype, heads, *sizes, draw(layouts))
    call["causal"] = draw(st.sampled_from([False, "top_left", "bottom_right"]))

    def broadcast_shape():
        shape = [size if draw(st.booleans()) else 1 for size in (*call["q"].shape[:-1], keys)]
        return shape[draw(st.integers(0, len(shape))) :]

    def has_modifier():
        return draw(st.booleans()) if has_modifiers is None else has_modifiers

    if has_modifier():
        call["mask"] = np.asarray(normal(random, broadcast_shape(), F32, draw(layouts)) < 1)
    if has_modifier():
        call["bias"] = normal(random, broadcast_shape(), dtype, draw(layouts))
    if has_modifier():
        call |= {"dropout": draw(st.sampled_from([0.1, 0.5])), "seed": draw(st.integers(0, 9))}
    return call | {"scale": draw(st.sampled_from([None, None, 0.03]))}


@given(calls(floats, st.integers(1, 256) | st.sampled_from([64, 128]), 400), st.booleans())
def test_drawn_calls(native, call, tf32):
    check(native, overall=False, tf32=tf32, **call)


@pytest.mark.parametrize("has_modifiers", [False, True])
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
@given(data=st.data())
def test_drawn_calls_of_few_kernels(emulated, dtype, has_modifiers, data):
    call = data.draw(calls(st.just(dtype), st.sampled_from([35, 64]), 140, has_modifiers))
    check(emulated, overall=False, **call)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@SHORT_AND_LONG
def test_everything_at_once(backend, dtype, length, dim):
    random, keys = np.random.default_rng(0), length + 23
    call = arrays(random, dtype, (2, 1), length, keys, dim, group=2)
    call |= {"mask": random.random((length, keys)) < 0.8, "dropout": 0.25, "seed": 3}
    check(backend, **call, bias=normal(random, (2, length, keys), dtype), causal="bottom_right")


@pytest.mark.parametrize(("causal", "expected"), [("top_left", 1), ("bottom_right", 3)])
def test_one_query_against_three_keys(backend, causal, expected):
    q, k, v = np.zeros((1, 1, 1), F32), np.zeros((1, 3, 1), F32), np.float32([[[1], [2], [6]]])
    assert backend.call(ck.attention, q, k, v, causal=causal).item() == pytest.approx(
        expected, 2e-7
    )


def test_more_queries_than_keys_leave_a_row_with_nothing(backend):
    q, k, v = np.zeros((1, 3, 1), F32), np.float32([[[1], [5]]]), np.float32([[[2], [4]]])
    y, dq, _, dv = run(backend, np.ones_like(q), q=q, k=k, v=v, causal="bottom_right")
    assert [x.ravel().tolist() for x in (y, dq, dv)] == [[0, 2, 3], [0, 0, 2], [1.5, 0.5]]


@pytest.mark.parametrize("dim", [1, 64])
def test_a_sliding_window_whose_first_tiles_are_all_hidden(backend, dim):
    zeros, v = (
        np.zeros((1, 600, dim), F32),
        np.tile(np.arange(600, dtype=F32)[:, None], (1, 1, dim)),
    )
    window = backend.put(np.tri(600, dtype=bool) & ~np.tri(600, k=-10, dtype=bool))
    y = backend.call(ck.attention, zeros, zeros, v, mask=window)
    np.testing.assert_allclose(y[0, 9:, -1], np.arange(4.5, 595), rtol=2 * eps(F32))


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@pytest.mark.parametrize("by", ["mask", "bias"])
@SHORT_AND_LONG
def test_rows_with_nothing_to_attend_to_are_zero(backend, dtype, by, length, dim):
    call = arrays(np.random.default_rng(0), dtype, (1,), length, length, dim)
    attends = np.tile(np.arange(length)[:, None] % 3 > 0, length)
    call[by] = attends if by == "mask" else np.where(attends, 0, -np.inf).astype(dtype)
    y, dq, *_ = check(backend, **call)
    assert not np.any([y[0, ::3], dq[0, ::3]])
    call["v"][0, 5] = np.nan
    y, dq, *_ = run(backend, **call)
    assert not np.any([y[0, ::3], dq[0, ::3]])
    assert np.isnan([y[0, 1::3], dq[0, 1::3]]).all()


@pytest.mark.parametrize("value", [-1e9, np.finfo(F32).min, np.finfo(F32).max])
@SHORT_AND_LONG
def test_a_huge_bias_on_a_whole_row_keeps_its_total(backend, value, length, dim):
    """One log-sum-exp would round the total away, and make each weight 1."""
    call = arrays(np.random.default_rng(0), F16, (1,), length, length, dim)
    call["q"][...], call["dy"][...] = 0, 1
    dv = run(backend, **call, bias=np.full((length, length), value, F32))[3]
    np.testing.assert_allclose(dv, 1, rtol=eps(F16))


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@SHORT_AND_LONG
def test_equal_logits_of_billions_give_the_mean(backend, dtype, length, dim):
    call = arrays(np.random.default_rng(0), dtype, (1,), length, length, dim)
    call["q"][...], call["k"][...], call["dy"][...] = 2.0**14, 3 * 2.0**13, 1
    y, _, _, dv = run(backend, **call)
    np.testing.assert_allclose(y[0, -1], call["v"][0].mean(0, F64), atol=4 * eps(dtype))
    np.testing.assert_allclose(dv, 1, rtol=16 * eps(dtype))


def test_many_tiny_weights_count_in_float16(backend):
    """Each is below the smallest float16 number."""
    q, k, v = np.ones((1, 1, 8), F16), np.zeros((1, 200, 8), F16), np.full((1, 200, 8), 6e4, F16)
    k[0, 0, 0], v[0, 0] = 18, 0
    y, _, _, dv = run(backend, np.full_like(q, 6e4), q=q, k=k, v=v, scale=1)
    np.testing.assert_allclose(y, 199 * 6e4 * np.exp(-18), rtol=2 * eps(F16))
    np.testing.assert_allclose(dv[0, 1:], 6e4 * np.exp(-18), rtol=2 * eps(F16))


@pytest.mark.parametrize("name", ["q", "k", "bias"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@SHORT_AND_LONG
def test_a_bad_logit_spoils_only_the_rows_that_see_it(backend, name, value, length, dim):
    call = arrays(np.random.default_rng(0), F16, (1,), length, length, dim)
    q, k, bias = abs(call["q"]) + F16.type(1), abs(call["k"]), np.zeros((1, length, length), F16)
    {"q": q, "k": k, "bias": bias}[name][0, 7, 3] = value
    y = backend.call(ck.attention, q, k, call["v"], bias=backend.put(bias), causal=True)
    is_spoilt = np.arange(length) >= 7 if name == "k" else np.arange(length) == 7
    np.testing.assert_array_equal(np.isnan(y[0]), np.tile(is_spoilt[:, None], dim))


@pytest.mark.parametrize("scale", [-0.2, 0, 1e-35])
def test_any_scale(backend, scale):
    call = arrays(np.random.default_rng(0), F32, (2,), 40, 40, 32)
    check(backend, overall=scale < 0, **call, scale=scale, causal=True)


@pytest.mark.parametrize("length", [37, 40, 150, 152])
@pytest.mark.parametrize("is_array", [False, True])
def test_dropout_drops_what_it_would_from_the_weights(backend, length, is_array):
    zeros = np.zeros((2, 3, length, 64), F16)
    eye = np.broadcast_to(np.eye(length, 64, 64 - max(length, 64), F16), zeros.shape)
    seed = np.uint64([2**63 + 5]) if is_array else 2**63 + 5
    y, _, _, dv = run(backend, eye, q=zeros, k=zeros, v=eye, dropout=0.3, seed=seed)
    kept = ck.dropout(np.ones((2, 3, length, length), F32), 0.3, seed=seed) > 0
    np.testing.assert_array_equal(y > 0, kept @ (eye > 0))
    np.testing.assert_array_equal(dv > 0, kept.mT @ (eye > 0))


def test_a_dropout_of_one_drops_all(backend):
    call = arrays(np.random.default_rng(0), F16, (1,), 40, 40, 64)
    assert not any(x.any() for x in run(backend, **call, dropout=1))


@pytest.mark.parametrize(
    "shape",
    [(2, 4, 70, 37), (4, 70, 37), (2, 1, 70, 37), (2, 1, 1, 37), (37,), (70, 1), (4, 1, 1), ()],
    ids=str,
)
def test_dbias_is_summed_to_its_shape(backend, shape):
    random = np.random.default_rng(0)
    call = arrays(random, F16, (2, 2), 70, 37, 32, group=2) | {"causal": "top_left"}
    *_, dbias = check(backend, overall=37 in shape, **call, bias=normal(random, shape, F32))
    assert (dbias.dtype, dbias.any()) == (F32, 37 in shape)


@pytest.mark.parametrize("wrt", ["q", "k", "v", "bias", ("k", "v")], ids=str)
@SHORT_AND_LONG
def test_wrt_gives_the_same_gradients(backend, wrt, length, dim):
    random = np.random.default_rng(0)
    call = arrays(random, F16, (2,), length, length, dim)
    call["bias"] = normal(random, (length, length), F16)
    placed = {name: backend.put(x) for name, x in call.items()}
    gradients = backend.call(ck.attention_backward, **placed, wrt=wrt)
    for name, got, whole in zip(
        ["q", "k", "v", "bias"], gradients, run(backend, **call)[1:], strict=True
    ):
        assert (got is not None) == (name in wrt)
        if got is not None:
            np.testing.assert_allclose(got, whole, rtol=eps(F16), atol=1e-6)


@pytest.mark.parametrize("empty", range(5))
def test_empty_arrays(backend, empty):
    batch, *sizes = (0 if axis == empty else 2 for axis in range(5))
    call = arrays(np.random.default_rng(0), F32, (batch, 3), *sizes)
    y, *gradients = run(backend, **call)
    assert [x.shape for x in (*gradients, y)] == [x.shape for x in call.values()]
    if call["q"].shape[-1]:
        assert not any(x.any() for x in (y, *gradients))
    else:
        check(backend, **call, scale=1)


def test_one_head_needs_no_axis(backend):
    call = arrays(np.random.default_rng(0), F32, (1,), 20, 30, 8)
    flat = run(backend, **{name: x[0] for name, x in call.items()})
    for got, expected in zip(flat, run(backend, **call), strict=True):
        assert_same(got, expected[0])


def test_the_numpy_backend_works_in_blocks(monkeypatch):
    monkeypatch.setattr("cupy_kernels._ops.attention.reference.BLOCK_WEIGHTS", 600)
    random = np.random.default_rng(0)
    call = arrays(random, F64, (2, 1), 20, 21, 8, group=2) | {"dropout": 0.2, "seed": 1}
    for shape in (20, 21), (21,):
        check(NumpyBackend(), **call, bias=normal(random, shape, F64), causal="bottom_right")
