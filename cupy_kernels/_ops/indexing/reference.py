"""Gather and scatter in NumPy. Sums are in double precision."""

from math import prod

import numpy as np

from cupy_kernels._ops.indexing.problem import Indexing, Reduce, bad_index_error
from cupy_kernels._types import Array, wide_dtype


def _rows(indices: Array, count: int) -> Array:
    """Flat. An index out of range names one more row, after the last."""
    flat = indices.ravel()
    is_inside = (flat >= -count) & (flat < count)
    return np.where(is_inside, flat.astype(np.int64) % max(count, 1), count)


def _rows_first(array: Array, axis: int, rank: int) -> Array:
    """With that many axes from `axis` on made one, and moved to the front."""
    shape = array.shape
    merged = *shape[:axis], prod(shape[axis : axis + rank]), *shape[axis + rank :]
    return np.moveaxis(array.reshape(merged), axis, 0)


def check(function: str, indices: Array, count: int) -> None:
    if (bad := np.flatnonzero(_rows(indices, count) == count)).size:
        raise bad_index_error(function, bad[0], indices.flat[bad[0]], count)


def gather(problem: Indexing, table: Array, indices: Array, saved: Array, out: Array) -> None:
    """With what `scatter` saved, this is its gradient."""
    rows = _rows(indices, problem.rows)
    inside = np.minimum(rows, problem.rows - 1)
    taken = _rows_first(table, problem.axis, 1)[inside]
    column = (-1,) + (1,) * (taken.ndim - 1)
    if problem.reduce is Reduce.MEAN:
        taken = taken.astype(wide_dtype(taken.dtype)) / saved[inside].reshape(column)
    elif problem.reduce is not Reduce.SUM:
        taken[saved[inside] != np.arange(len(rows)).reshape(column)] = 0
    taken[rows == problem.rows] = 0
    out[...] = np.moveaxis(taken, 0, problem.axis).reshape(out.shape)


def scatter(
    problem: Indexing, x: Array, indices: Array, table: Array, *, saves: bool
) -> Array | None:
    """Saves each row's count for a mean, and the item that each extreme came from."""
    rows = _rows(indices, problem.rows)
    items = _rows_first(x, problem.axis, indices.ndim).astype(wide_dtype(x.dtype))
    shape, column = (problem.rows + 1, *items.shape[1:]), (-1,) + (1,) * (items.ndim - 1)
    saved = counts = np.bincount(rows, minlength=shape[0])
    if problem.reduce in (Reduce.SUM, Reduce.MEAN):
        np.add.at(result := np.zeros(shape, items.dtype), rows, items)
        if problem.reduce is Reduce.MEAN:
            result /= np.maximum(counts, 1).reshape(column)
    else:
        (result := np.zeros(shape))[rows] = items
        (np.maximum if problem.reduce is Reduce.MAX else np.minimum).at(result, rows, items)
        is_extreme = (items == result[rows]) | np.isnan(items)
        numbers = np.where(is_extreme, np.arange(len(rows)).reshape(column), len(rows))
        np.minimum.at(saved := np.full(shape, len(rows)), rows, numbers)
    table[...] = np.moveaxis(result[:-1], 0, problem.axis)
    return saved if saves else None
