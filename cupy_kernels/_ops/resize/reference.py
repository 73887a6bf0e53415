"""Resizing in NumPy, in double precision, one axis after another."""

import numpy as np

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._ops.resize.problem import Filter, Resize, ResizeAxis
from cupy_kernels._types import Array, wide_dtype


def _weights(problem: Resize, x: Array) -> Array:
    """At distances from a position."""
    if problem.filter is Filter.LINEAR:
        return np.maximum(1 - x, 0)
    a = problem.sharpness
    return np.where(
        x < 1, (x - 1) * ((a + 2) * x * x - x - 1), a * (x - 1) * (x - 2) ** 2 * (x < 2)
    )


def _taps(problem: Resize, axis: ResizeAxis) -> tuple[Array, Array]:
    """The cells and the weights, as (tap, output)."""
    positions = np.arange(axis.outputs) * axis.step + axis.start
    below, above = problem.reach(axis)
    first, count = (positions - above) // axis.unit + 1, ceil_div(below + above - 1, axis.unit)
    taps = first + np.arange(count)[:, None]
    cells = taps.clip(0, axis.inputs - 1)
    if problem.filter is Filter.NEAREST:
        return cells, np.ones(cells.shape)
    weights = _weights(problem, abs(taps * axis.unit - positions) / axis.width)
    if problem.antialias:
        weights *= taps == cells
        return cells, weights / weights.sum(0)
    # Taps that repeat a cell become one, so that weights of both signs cannot make NaN of infinity.
    for tap in range(1, len(cells)):
        repeats = cells[tap] == cells[tap - 1]
        weights[tap, repeats] += weights[tap - 1, repeats]
        weights[tap - 1, repeats] = 0
    return cells, weights


def resize(problem: Resize, source: Array, target: Array, is_backward: bool) -> None:
    only_moves = problem.filter is Filter.NEAREST and not is_backward
    values = source if only_moves else source.astype(wide_dtype(source.dtype))
    for index, axis in enumerate(problem.axes, start=2):
        all_cells, all_weights = _taps(problem, axis)
        if only_moves:
            values = values.take(all_cells[0], index)
            continue
        values = np.moveaxis(values, index, 0)
        # Unlike 0, -0 adds to any number without changing it.
        shape = target.shape[index], *values.shape[1:]
        sums = np.full(shape, 0.0 if is_backward else -0.0, values.dtype)
        for cells, weights in zip(all_cells, all_weights, strict=True):
            outputs = np.flatnonzero(weights)
            factors = weights[outputs].reshape(-1, *[1] * (values.ndim - 1))
            if is_backward:
                np.add.at(sums, cells[outputs], factors * values[outputs])
            else:
                sums[outputs] += factors * values[cells[outputs]]
        values = np.moveaxis(sums, 0, index)
    target[...] = values
