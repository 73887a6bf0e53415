"""Convolution in NumPy, in double precision: one matrix product for each tap."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._blocks.activations.reference import activate
from cupy_kernels._blocks.boundary import reference as boundary
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._ops.conv.reference_fir import filtered
from cupy_kernels._types import Array, DType, Shape, wide_dtype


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
    return array.astype(wide_dtype(array.dtype), order="C")


def _fitting(sums: Array, target: Array) -> Array:
    """A real argument's gradient is real."""
    return sums if target.dtype.kind == "c" else sums.real


def _padded(problem: Convolution, x: Array) -> Array:
    padded = np.empty(problem.padded_shape(x.shape), wide_dtype(x.dtype))
    boundary.pad(problem.extension, problem.widths, _wide(x), padded)
    return padded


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


def _products(problem: Convolution, source: Array, w: Array, shape: Shape, dtype: DType) -> Array:
    if problem.needs_padded_copy:
        problem, source = problem.on_padded, _padded(problem, source)
    source = _by_channel(source)
    w = w.reshape(problem.groups, len(w) // problem.groups, *w.shape[1:])
    sums = np.zeros((shape[1], shape[0], *shape[2:]), dtype)
    for tap in _taps(problem):
        weights = np.ascontiguousarray(w[tap.weights])
        if problem.is_transposed:
            terms = weights.swapaxes(1, 2) @ _as_matrices(problem, source)
            sums[tap.cells] += terms.reshape(*sums.shape[:2], *_outputs(problem))[tap.outputs]
        else:
            sums += (weights @ _seen_by(problem, tap, source)).reshape(sums.shape)
    return sums.swapaxes(0, 1)


def _is_filter(problem: Convolution, source: Array, w: Array) -> bool:
    """Whether it is depthwise, and the flattened form computes few sums that it then drops."""
    padded = prod(axis.size + axis.span for axis in problem.axes)
    is_plain = w.shape[:2] == (problem.groups, 1) and all(a.stride == 1 for a in problem.axes)
    is_full = padded <= 4 * prod(_outputs(problem)) and np.isfinite(w).all()
    return problem.has_footprint or bool(is_plain and is_full and source.size)


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> None:
    if problem.is_transposed and problem.needs_padded_copy:
        padded = np.empty(problem.padded_shape(target.shape), wide_dtype(target.dtype))
        convolve(problem.on_padded, source, w, epilogue, padded)
        boundary.pad_adjoint(problem.extension, problem.widths, padded, target)
        return
    w = _wide(w).conj() if problem.conjugates else _wide(w)
    dtype = np.result_type(*(wide_dtype(array.dtype) for array in (source, w, target)))
    if _is_filter(problem, source, w):
        is_final = epilogue.is_plain and dtype == wide_dtype(target.dtype)
        sums = filtered(problem, source, w, dtype, target.dtype if is_final else dtype)
    else:
        sums = _products(problem, source, w, target.shape, dtype)
    if epilogue.bias is not None:
        sums += _wide(epilogue.bias).reshape(-1, *[1] * len(problem.axes))
    if epilogue.residual is not None:
        sums += _wide(epilogue.residual)
    if epilogue.activation.is_identity:
        target[...] = _fitting(sums, target)
    else:
        activate(epilogue.activation, sums, None, target)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> None:
    if problem.needs_padded_copy:
        problem, x = problem.on_padded, _padded(problem, x)
    dy, x = _by_channel(dy), _by_channel(x).conj()
    outputs, cells = (x, dy) if problem.is_transposed else (dy, x)
    for tap in _taps(problem):
        sums = _as_matrices(problem, outputs) @ _seen_by(problem, tap, cells).swapaxes(1, 2)
        dw[tap.weights] = _fitting(sums, dw).reshape(dw.shape[:2])


def bias_gradient(dy: Array, dbias: Array) -> None:
    # NumPy sums pairwise only along a contiguous axis.
    dbias[...] = _fitting(_by_channel(dy).reshape(len(dbias), -1).sum(1), dbias)
