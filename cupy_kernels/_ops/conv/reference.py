"""Convolution in NumPy, in double precision: one matrix product for each tap."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._blocks.activations.reference import activate
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._types import Array, Shape


class _Tap(NamedTuple):
    """Indices of a tap, of the outputs for which it meets real cells, and of those cells."""

    weights: tuple[Any, ...]
    outputs: tuple[Any, ...]
    cells: tuple[Any, ...]


def _meeting(axis: WindowAxis, tap: int) -> tuple[slice, slice]:
    origin = tap * axis.dilation - axis.low
    first = max(-(origin // axis.stride), 0)
    stop = max(min(-((origin - axis.size) // axis.stride), axis.outputs), first)
    cells = slice(origin + first * axis.stride, origin + stop * axis.stride, axis.stride)
    return slice(first, stop), cells


def _taps(problem: Convolution) -> Iterator[_Tap]:
    for tap in np.ndindex(*(axis.window for axis in problem.axes)):
        outputs, cells = zip(*map(_meeting, problem.axes, tap), strict=True)
        yield _Tap((..., *tap), (..., *outputs), (..., *cells))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, order="C")


def _outputs(problem: Convolution) -> Shape:
    return tuple(axis.outputs for axis in problem.axes)


def _by_channel(images: Array) -> Array:
    """(channel, image, cells...), so that all images go into one product."""
    return _wide(images.swapaxes(0, 1))


def _as_matrices(problem: Convolution, images: Array) -> Array:
    """(group, channel, pixel)."""
    return images.reshape(problem.groups, len(images) // problem.groups, prod(images.shape[1:]))


def _seen_by(problem: Convolution, tap: _Tap, images: Array) -> Array:
    """What a tap meets at each output, as matrices. Padding takes part, as zeros."""
    seen = np.zeros((*images.shape[:2], *_outputs(problem)), images.dtype)
    seen[tap.outputs] = images[tap.cells]
    return _as_matrices(problem, seen)


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    source, w = _by_channel(source), _wide(w).conj() if problem.conjugates else _wide(w)
    w = w.reshape(problem.groups, len(w) // problem.groups, *w.shape[1:])
    sums = np.zeros(target.swapaxes(0, 1).shape, source.dtype)
    for tap in _taps(problem):
        weights = np.ascontiguousarray(w[tap.weights])
        if problem.is_transposed:
            terms = weights.swapaxes(1, 2) @ _as_matrices(problem, source)
            sums[tap.cells] += terms.reshape(*sums.shape[:2], *_outputs(problem))[tap.outputs]
        else:
            sums += (weights @ _seen_by(problem, tap, source)).reshape(sums.shape)
    sums = sums.swapaxes(0, 1)
    if epilogue.bias is not None:
        sums += _wide(epilogue.bias).reshape(-1, *[1] * len(problem.axes))
    if epilogue.activation.is_identity:
        target[...] = sums
    else:
        activate(epilogue.activation, sums, None, target)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    dy, x = _by_channel(dy), _by_channel(x).conj()
    outputs, cells = (x, dy) if problem.is_transposed else (dy, x)
    for tap in _taps(problem):
        sums = _as_matrices(problem, outputs) @ _seen_by(problem, tap, cells).swapaxes(1, 2)
        dw[tap.weights] = sums.reshape(dw.shape[:2])


def bias_gradient(dy: Array, dbias: Array) -> None:
    # NumPy sums pairwise only along a contiguous axis.
    dbias[...] = _by_channel(dy).reshape(len(dbias), -1).sum(1)
