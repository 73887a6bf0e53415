"""Pooling in NumPy, in double precision. A window is a box, so the axes are pooled one by one."""

from math import prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import Array, wide_dtype


class _Taps(NamedTuple):
    """Each output's real cells along one axis. Shorter rows repeat their last cell."""

    cells: Array
    is_repeat: Array
    counted: Array


def _taps(problem: Pooling, index: int) -> _Taps:
    axis = problem.axes[index]
    outputs = np.arange(axis.outputs)
    if problem.kind is Kind.ADAPTIVE_MEAN:
        start = outputs * axis.size // axis.outputs
        count = counted = -(-(outputs + 1) * axis.size // axis.outputs) - start
    else:
        origin = outputs * axis.stride - axis.low

        def taps_before(cell: int) -> Array:
            return np.clip(-((origin - cell) // axis.dilation), 0, axis.window)

        start = origin + taps_before(0) * axis.dilation
        count = taps_before(axis.size) - taps_before(0)
        low, high = problem.counted(axis)
        counted = taps_before(high) - taps_before(low)
    steps, last = np.arange(count.max()), count[:, None] - 1
    return _Taps(start[:, None] + np.minimum(steps, last) * axis.dilation, steps > last, counted)


def _maxima(problem: Pooling, x: Array) -> tuple[Array, Array]:
    """The maxima, and their C-order indices in `x`. Rows go first, so the first maximum wins."""
    values, indices = x.astype(np.float64), np.arange(x.size).reshape(x.shape)
    for index in reversed(range(len(problem.axes))):
        cells, axis = _taps(problem, index).cells, index + 2
        winners = values.take(cells, axis).argmax(axis + 1, keepdims=True)
        values, indices = (
            np.take_along_axis(array.take(cells, axis), winners, axis + 1).squeeze(axis + 1)
            for array in (values, indices)
        )
    return values, indices


def _counts(taps: list[_Taps]) -> Array:
    return prod(np.ix_(*(axis.counted.astype(np.float64) for axis in taps)))


def pool(problem: Pooling, x: Array, y: Array | None, keeps_argmax: bool) -> list[Array | None]:
    """Returns what the gradient of a maximum needs."""
    if problem.kind is Kind.MAX:
        values, indices = _maxima(problem, x)
    else:
        taps = [_taps(problem, index) for index in range(len(problem.axes))]
        values, indices = x.astype(wide_dtype(x.dtype)), None
        for cells, is_repeat, _ in taps:
            # Each pooled axis goes to the back, and so the next one comes third.
            values = np.where(is_repeat, 0, np.moveaxis(values, 2, -1).take(cells, -1)).sum(-1)
        values = values / _counts(taps)
    if y is not None:
        y[...] = values
    return [indices]


def pool_backward(problem: Pooling, dy: Array, argmaxes: list[Array], dx: Array) -> None:
    shares = dy.astype(wide_dtype(dy.dtype))
    if argmaxes:
        dx[...] = np.bincount(argmaxes[0].ravel(), shares.ravel(), dx.size).reshape(dx.shape)
        return
    taps = [_taps(problem, index) for index in range(len(problem.axes))]
    shares = shares / _counts(taps)
    for axis, (cells, is_repeat, _) in zip(problem.axes, taps, strict=True):
        terms = np.where(is_repeat, 0, np.moveaxis(shares, 2, -1)[..., None])
        spread = np.zeros((axis.size, *terms.shape[:-2]), terms.dtype)
        np.add.at(spread, cells, np.moveaxis(terms, (-2, -1), (0, 1)))
        shares = np.moveaxis(spread, 0, -1)
    dx[...] = shares
