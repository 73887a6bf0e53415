"""Rank attention and its gradients against the definition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.rank import tables
from tests.rank.oracle import assert_right, check, exact, operands, results
from tests.support.arrays import BFLOAT16, FLOATS, floats, generators, layouts, normal
from tests.support.compare import assert_accurate_overall, assert_same, relative_error

F32, F64, F16, _ = FLOATS
# A type, the table's type, and lengths of rows that share their kernels.
FORMS = [
    (F32, np.int32, [4, 12, 36]),
    (F16, np.int32, [8, 24, 56]),
    (BFLOAT16, np.int64, [1, 3, 33]),
    (F64, np.int32, [1, 5, 19]),
]
FEW = settings(max_examples=settings().max_examples // 2)


@pytest.mark.parametrize(("dtype", "cell", "lengths"), FORMS, ids=[f[0].name for f in FORMS])
@FEW
@given(generators, tables.kinds, st.integers(0, 70), st.integers(1, 4))
def test_any_table(backend, dtype, cell, lengths, random, kind, n, ranks):
    table = kind(random, n, ranks).astype(cell)
    check(backend, *operands(random, table, *random.choice(lengths, 2), dtype))


@given(generators, tables.kinds, floats, st.integers(0, 3000), st.integers(1, 9))
def test_any_size(native, random, kind, dtype, n, ranks):
    features, outputs = random.integers(1, 40, 2) * random.choice([1, 2, 4, 8])
    check(native, *operands(random, kind(random, n, ranks), features, outputs, dtype, scale=0.5))


@FEW
@given(generators, tables.kinds, st.lists(layouts, min_size=3, max_size=3), st.data())
def test_any_view(backend, random, kind, views, data):
    dy, x, table, param = operands(random, kind(random, 21, 2), 5, 3, F64, views)
    if data.draw(st.booleans()):
        param = normal(random, (2, 2, 5, 3), F64, views[2])
    table = data.draw(st.sampled_from([np.asfortranarray(table), table[::-1].copy()[::-1]]))
    check(backend, dy, x, table, param)


@pytest.mark.parametrize("kind", [tables.holes, tables.arbitrary])
def test_finite_differences(backend, kind):
    random = np.random.default_rng(0)
    dy, x, table, param = operands(random, kind(random, 6, 2), 3, 1, F64)
    dx, dparam = backend.call(ck.rank_attention_backward, dy, x, table, param)
    assert min(np.count_nonzero(dx), np.count_nonzero(dparam)) >= 6
    for array, gradient in (x, dx), (param, dparam):
        for at in np.ndindex(array.shape):
            losses = []
            for step in 1e-3, -2e-3:
                array[at] += step
                losses.append((backend.call(ck.rank_attention, x, table, param) * dy).sum())
            array[at] += 1e-3
            assert gradient[at] == pytest.approx((losses[0] - losses[1]) / 2e-3, abs=1e-9)


def test_a_gradient_goes_to_the_block_of_the_rank_and_not_of_the_slot(backend):
    table, param = np.int32([[2, 2, 0, -1, -1]]), np.array([[10.0], [20], [30], [40]])
    got = results(backend, np.ones((1, 1)), np.array([[3.0]]), table, param)
    assert [values.ravel().tolist() for values in got] == [[120], [40], [0, 0, 0, 3]]


@pytest.mark.parametrize("kind", [tables.pages, tables.arbitrary])
@pytest.mark.parametrize("wrt", [None, "x", "param"])
def test_the_backward_call_gives_the_bits_of_the_pullback(backend, kind, wrt):
    random = np.random.default_rng(1)
    arrays = operands(random, kind(random, 90, 3), 12, 4, F32)
    got = backend.call(ck.rank_attention_backward, *arrays, wrt=wrt)
    y, *gradients = results(backend, *arrays)
    assert_same(backend.call(ck.rank_attention, *arrays[1:]), y)
    for name, values, wanted in zip(("x", "param"), got, gradients, strict=True):
        if wrt in (None, name):
            assert_same(values, wanted)
        else:
            assert values is None


@pytest.mark.parametrize("kind", [tables.holes, tables.arbitrary])
@pytest.mark.parametrize("dtype", [F32, F16])
@pytest.mark.parametrize("spoilt", [0, 1, 3])
def test_nan_and_infinity_reach_only_what_depends_on_them(backend, kind, dtype, spoilt):
    random = np.random.default_rng(2)
    arrays = operands(random, kind(random, 60, 3), 8, 8, dtype)
    # In 3xTF32 a whole number's small term is zero, and zero times infinity is NaN.
    arrays[3 if spoilt < 3 else 1][...] = random.choice([-2, 1, 3], 8)
    cells = arrays[spoilt].reshape(-1)
    cells[random.choice(cells.size, 6, replace=False)] = [np.nan, np.inf, -np.inf] * 2
    with np.errstate(invalid="ignore"):
        assert any(np.isinf(values).any() for values in exact(*arrays))
        check(backend, *arrays)


def test_the_largest_floats_stay_finite(backend):
    x = np.full((1, 4), np.finfo(F32).max)
    check(backend, np.full((1, 4), 0.5, F32), x, np.int32([[1, 1, 0]]), np.eye(4, dtype=F32) / 2)


@pytest.mark.parametrize("dtype", [F32, F16])
def test_long_sums_of_one_sign_do_not_drift(device, dtype):
    random = np.random.default_rng(3)
    check(device, *operands(random, tables.pages(random, 2, 1), 8192, 8, dtype, mean=1, scale=0.1))
    table = tables.one_row(random, 3000, 1)
    check(device, *operands(random, table, 8, 8, dtype, mean=1, scale=0.1))


def test_tf32_is_used_only_when_allowed(device):
    random = np.random.default_rng(4)
    arrays = operands(random, tables.pages(random, 40, 2), 36, 12, F32, mean=1)
    arguments = arrays[1:]
    wanted = exact(*arrays)[0]
    assert_accurate_overall(device.call(ck.rank_attention, *arguments), wanted)
    assert (
        1e-5 < relative_error(device.call(ck.rank_attention, *arguments, tf32=True), wanted) < 3e-4
    )


@pytest.mark.parametrize(("n", "features", "outputs"), [(0, 3, 2), (4, 0, 2), (4, 3, 0)])
def test_empty_arrays(backend, n, features, outputs):
    random = np.random.default_rng(5)
    arrays = operands(random, tables.pages(random, n, 2), features, outputs, F32)
    assert_right(results(backend, *arrays), *arrays)


@pytest.mark.parametrize("features", [8, 3])
def test_a_float32_param_is_rounded_and_its_gradient_is_not(backend, features):
    random = np.random.default_rng(0)
    dy, x, table, half = operands(random, tables.pages(random, 40, 2), features, 8, F16)
    param = normal(random, half.shape, F32)
    y, dx, dparam = results(backend, dy, x, table, param)
    for got, expected in zip(
        (y, dx), results(backend, dy, x, table, param.astype(F16)), strict=False
    ):
        assert_same(got, expected)
    assert dparam.dtype == F32
    assert_accurate_overall(dparam, exact(dy, x, table, param)[2])
