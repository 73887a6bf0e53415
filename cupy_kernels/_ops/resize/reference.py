"""Resizing in NumPy, in double precision, one axis after another."""

import numpy as np

from cupy_kernels._ops.resize.problem import Resize, ResizeAxis
from cupy_kernels._types import Array


def _taps(axis: ResizeAxis, is_linear: bool, rank: int) -> list[tuple[Array, Array, Array]]:
    """Outputs, their cells and the weights, for the lower and the upper cell. None has weight 0."""
    outputs = np.arange(axis.outputs)
    positions = np.clip(outputs * axis.step + axis.start, 0, (axis.inputs - 1) * axis.unit)
    cells, past = np.divmod(positions, axis.unit)
    past = past.reshape(-1, *[1] * (rank - 1)) * is_linear
    between = np.flatnonzero(past)
    upper = between, cells[between] + 1, past[between] / axis.unit
    return [(outputs, cells, (axis.unit - past) / axis.unit), upper]


def resize(problem: Resize, source: Array, target: Array, is_backward: bool) -> None:
    values = source.astype(np.float64)
    for index, axis in enumerate(problem.axes, start=2):
        values = np.moveaxis(values, index, 0)
        # Unlike 0, -0 adds to any number without changing it.
        sums = np.full((target.shape[index], *values.shape[1:]), 0.0 if is_backward else -0.0)
        for outputs, cells, weights in _taps(axis, problem.is_linear, values.ndim):
            if is_backward:
                np.add.at(sums, cells, weights * values[outputs])
            else:
                sums[outputs] += weights * values[cells]
        values = np.moveaxis(sums, 0, index)
    target[...] = values
