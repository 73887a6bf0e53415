"""The three steps of the expand-and-multiply method, alone and together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.rank import tables
from tests.rank.oracle import operands, pairs, results
from tests.support.arrays import FLOATS, generators, layouts, normal
from tests.support.compare import assert_same, assert_within, sum_error

F32, F64, F16, BF16 = FLOATS


def slots_and_keys(table, by_block):
    ranks = table.shape[1] // 2
    for k, a, b, rows, peers in pairs(table):
        yield rows * ranks + k, np.full(len(rows), a * ranks + b) if by_block else peers


@pytest.mark.parametrize("by_block", [False, True])
@given(
    generators,
    tables.kinds,
    st.integers(1, 150),
    st.integers(1, 4),
    st.sampled_from([(F32, 4), (F16, 8), (BF16, 3), (F64, 1)]),
)
def test_expand_and_merge(backend, by_block, random, kind, n, ranks, form):
    (dtype, cols), table = form, kind(random, n, ranks)
    function = ck.rank_expand_param if by_block else ck.rank_expand_input
    source = normal(random, (ranks**2 if by_block else n, cols), dtype)
    expanded, upstream = (
        np.zeros((n * ranks, cols), dtype),
        np.full((n * ranks, cols), np.nan, dtype),
    )
    sums, sizes = np.zeros((2, *source.shape))
    for slots, keys in slots_and_keys(table, by_block):
        expanded[slots], upstream[slots] = source[keys], normal(random, (len(slots), cols), dtype)
        np.add.at(sums, keys, upstream[slots].astype(float))
        np.add.at(sizes, keys, np.abs(upstream[slots].astype(float)))
    shape = expanded.shape if by_block else (n, ranks * cols)
    y, pullback = ck.vjp(function, *backend.put_all(source, table))
    assert_same(backend.get(y), expanded.reshape(shape))
    merged = backend.call(pullback, upstream.reshape(shape))
    assert_within(merged, sums, sum_error(1, dtype) * sizes)
    if by_block:
        assert_same(backend.call(ck.rank_merge_param_grad, upstream, table), merged)


@pytest.mark.parametrize("kind", [tables.pages, tables.arbitrary])
def test_with_matmul_they_give_the_fused_results(backend, kind):
    random, (n, ranks, features, outputs) = np.random.default_rng(0), (50, 3, 5, 3)
    arrays = operands(random, kind(random, n, ranks), features, outputs, F64)
    dy, x, table, param = backend.put_all(*arrays)
    xp = getattr(backend, "cupy", np)

    def product(a, b):
        xp.matmul(a, b, out=(out := xp.ndarray((n, a.shape[1], b.shape[2]), F64)))
        return out

    inputs = ck.rank_expand_input(x, table).reshape(n, 1, -1)
    weights = ck.rank_expand_param(param, table).reshape(n, -1, outputs)
    y = product(inputs, weights).reshape(n, outputs)
    dinputs = product(weights, dy.reshape(n, outputs, 1)).reshape(n, -1)
    dweights = product(inputs.transpose(0, 2, 1), dy.reshape(n, 1, outputs)).reshape(-1, outputs)
    dx = ck.rank_expand_input_backward(dinputs, x, table)
    dparam = ck.rank_merge_param_grad(dweights, table)
    for got, fused in zip((y, dx, dparam), results(backend, *arrays), strict=True):
        np.testing.assert_allclose(backend.get(got), fused, 1e-13, 1e-13)


@given(generators, layouts)
def test_any_view_of_four_axes(backend, random, layout):
    table, param = tables.arbitrary(random, 5, 2), normal(random, (2, 2, 3, 5), F64, layout)
    expanded = backend.call(ck.rank_expand_param, param, table)
    assert_same(expanded, ck.rank_expand_param(param.reshape(-1, 5), table))
    dy = normal(random, expanded.shape, F64, layout)
    dparam = backend.call(ck.rank_expand_param_backward, dy, param, table)
    np.testing.assert_allclose(dparam, ck.rank_merge_param_grad(dy, table).reshape(param.shape))


def test_no_instances(backend):
    table, nothing, param = np.zeros((0, 5), np.int32), np.zeros((0, 3)), np.ones((8, 3))
    assert backend.call(ck.rank_expand_input, nothing, table).shape == (0, 6)
    assert backend.call(ck.rank_expand_param, param, table).shape == (0, 3)
    assert backend.call(ck.rank_merge_param_grad, nothing, table).shape == (0, 3)
    assert_same(backend.call(ck.rank_expand_param_backward, nothing, param, table), 0 * param)
