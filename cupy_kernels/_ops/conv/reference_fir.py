"""Depthwise filters of stride 1 in NumPy, in double precision.

On the flattened, padded images each tap is one contiguous slice. They are taken in blocks that stay
in the cache, and added in the taps' row-major order, as SciPy adds them.
"""

from math import prod

import numpy as np

from cupy_kernels._blocks.boundary import reference as boundary
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._types import Array, DType

BLOCK = 2**14


def _forward_form(problem: Convolution, w: Array) -> tuple[Convolution, Array]:
    """A transposed problem as a plain one, with the weights flipped."""
    if not problem.is_transposed:
        return problem, w
    axes = (
        a._replace(
            size=a.outputs, low=a.span - 1 - a.low, high=a.size + a.low - a.outputs, outputs=a.size
        )
        for a in problem.axes
    )
    return problem._replace(axes=tuple(axes)), np.flip(w, tuple(range(2, w.ndim)))


def _taps(problem: Convolution, w: Array, padded: Array, least: float) -> list[tuple[int, Array]]:
    """Each tap's offset, and its weights as a column. A footprint has none up to `least`."""
    strides = np.array(padded.strides[2:]) // padded.itemsize * [a.dilation for a in problem.axes]
    offsets = strides @ np.indices(w.shape[2:]).reshape(len(strides), -1)
    weights = w.reshape(len(w), -1).T[..., None]
    if problem.has_footprint:
        is_kept = ~(abs(weights[:, 0, 0]) <= least)
        offsets, weights = offsets[is_kept], weights[is_kept]
    return list(zip(offsets.tolist(), weights, strict=True))


def filtered(
    problem: Convolution, source: Array, w: Array, sum_dtype: DType, dtype: DType
) -> Array:
    """The sums, as `dtype`. For an integer one they are truncated, and wrap around."""
    problem, w = _forward_form(problem, w)
    images, groups, *sizes = problem.padded_shape(source.shape)
    is_storable = problem.extension.value == 0 or source.dtype == sum_dtype
    padded = np.empty((groups, images, *sizes), source.dtype if is_storable else sum_dtype)
    cells = source.swapaxes(0, 1).astype(padded.dtype, copy=False)
    boundary.pad(problem.extension, problem.widths, cells, padded)
    is_integer = dtype.kind in "biu"
    taps = _taps(problem, w, padded, np.finfo(float).eps if is_integer else 0)

    flat, result = padded.reshape(groups, -1), np.empty(padded.shape, dtype)
    reach = sum((a.span - 1) * prod(sizes[n + 1 :]) for n, a in enumerate(problem.axes))
    length, flat_result = flat.shape[1] - reach, result.reshape(groups, -1)
    rows = max(BLOCK // length, 1)
    # The halo is converted again for each block, unless it is long.
    flat = flat if reach < BLOCK else flat.astype(sum_dtype, copy=False)
    for row in range(0, groups, rows):
        own_rows = slice(row, row + rows)
        own_taps = [(offset, weights[own_rows]) for offset, weights in taps]
        for first in range(0, length, BLOCK):
            count = min(BLOCK, length - first)
            block = flat[own_rows, first : first + count + reach].astype(sum_dtype, copy=False)
            sums, terms = np.zeros((2, len(block), count), sum_dtype)
            for offset, weights in own_taps:
                sums += np.multiply(block[:, offset : offset + count], weights, out=terms)
            flat_result[own_rows, first : first + count] = (
                _truncated(sums, dtype) if is_integer else sums
            )
    kept = groups, images, *(axis.outputs for axis in problem.axes)
    return result[tuple(map(slice, kept))].swapaxes(0, 1)


def _truncated(sums: Array, dtype: DType) -> Array:
    whole = sums.astype(np.int64)
    if dtype == np.uint64:
        return np.where(sums < 0, whole.view(np.uint64), sums.astype(np.uint64))
    return whole.astype(np.uint8 if dtype.kind == "b" else dtype)
