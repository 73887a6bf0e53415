"""Rank attention from its definition, one slot and block at a time, and the bounds on its error."""

from itertools import product

import numpy as np

import cupy_kernels as ck
from tests.support.arrays import normal
from tests.support.compare import assert_accurate_overall, assert_within, sum_error


def pairs(table):
    """Each slot number and two ranks from 0, with the rows that have them and their peers."""
    n, ranks = len(table), table.shape[1] // 2
    for k in range(ranks):
        own, rank, peer = table[:, 0], table[:, 2 * k + 1], table[:, 2 * k + 2]
        for a, b in product(*({v for v in c.tolist() if 1 <= v <= ranks} for c in (own, rank))):
            rows = np.flatnonzero((own == a) & (rank == b) & (peer >= 0) & (peer < n))
            if len(rows):
                yield k, a - 1, b - 1, rows, peer[rows].astype(np.intp)


def exact(dy, x, table, param):
    """y, dx and dparam."""
    dy, x, ranks = dy.astype(np.float64), x.astype(np.float64), table.shape[1] // 2
    weights = param.astype(np.float64).reshape(ranks, ranks, x.shape[1], dy.shape[1])
    y, dx, dweights = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(weights.shape)
    with np.errstate(all="ignore"):
        for _, a, b, rows, peers in pairs(table):
            y[rows] += x[peers] @ weights[a, b]
            np.add.at(dx, peers, dy[rows] @ weights[a, b].T)
            dweights[a, b] += x[peers].T @ dy[rows]
    return y, dx, dweights.reshape(param.shape)


def operands(random, table, features, outputs, dtype, layouts=["contiguous"] * 3, **options):
    """dy, x, the table and param."""
    n, ranks = len(table), table.shape[1] // 2
    shapes = (n, outputs), (n, features), (ranks**2 * features, outputs)
    dy, x, param = (
        normal(random, shape, dtype, layout, **options)
        for shape, layout in zip(shapes, layouts, strict=True)
    )
    return dy, x, table, param


def results(backend, dy, *arguments, **options):
    y, pullback = ck.vjp(ck.rank_attention, *backend.put_all(*arguments), **options)
    return [backend.get(y), *backend.call(pullback, dy)]


def assert_right(got, dy, x, table, param):
    """`got` is y, dx and dparam. Any of them may be None."""
    sizes = exact(np.abs(dy), np.abs(x), table, np.abs(param))
    counts = exact(*(a if a is table else np.ones(a.shape) for a in (dy, x, table, param)))
    for values, wanted, size, count in zip(
        got, exact(dy, x, table, param), sizes, counts, strict=True
    ):
        if values is not None:
            assert values.dtype == x.dtype
            assert_within(values, wanted, sum_error(count, x.dtype) * size)
            if np.isfinite(wanted).all() and np.count_nonzero(wanted) > 16:
                assert_accurate_overall(values, wanted)


def check(backend, *operands, **options):
    assert_right(results(backend, *operands, **options), *operands)
