"""Reductions of plain NumPy and CuPy arrays. Their results keep the axes, with length 1."""

from collections.abc import Sequence
from math import nan, prod

import numpy as np

from cupy_kernels._autodiff import compute
from cupy_kernels._blocks import dense, reduce
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._runtime.replay import replayed
from cupy_kernels._types import Array, DType, Shape, compute_dtype, wide_dtype


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def slice_size(shape: Shape, axes: Shape) -> int:
    return prod([shape[axis] for axis in axes])


def _results(x: Array, axes: Shape, *dtypes: DType) -> list[Array]:
    return [dense.empty(x, kept_shape(x.shape, axes), t, dense.order_of(x)) for t in dtypes]


def _sum_on_gpu(
    axes: Shape, dtype: DType, divisor: int, given: Sequence[Array], _: object
) -> list[Array]:
    x, *factors = map(compute.aligned, given)
    (sums,), order = _results(x, axes, dtype), dense.order_of(x)
    if factors:
        reduce.dot_over(x, factors[0], axes, order, sums, skips_zeros=True)
    else:
        order += [x.ndim] * (dtype.kind == "c")
        reduce.sum_over(as_pairs(x), axes, order, as_pairs(sums), divisor)
    return [sums]


@np.errstate(all="ignore")
def total(x: Array, axes: Shape, dtype: DType, *, is_mean: bool = False) -> Array:
    """`dtype` is that of `x`, or float32 for a half type."""
    count = slice_size(x.shape, axes)
    if not x.size:
        return compute.full(x, kept_shape(x.shape, axes), dtype, nan if is_mean else 0.0)
    if type(x) is np.ndarray:
        sums = x.astype(wide_dtype(dtype), copy=False).sum(axes, keepdims=True)
        return np.asarray(sums / count if is_mean else sums, dtype)
    return replayed(_sum_on_gpu, (axes, dtype, count if is_mean else 1), (x,))[0]


def can_dot(x: Array, dy: Array, dtype: DType) -> bool:
    is_alike = (x.shape, x.dtype) == (dy.shape, dy.dtype) and compute_dtype(x.dtype) == dtype
    return bool(is_alike and x.size and type(x) is not np.ndarray and x.dtype.kind in "fV")


def dot(x: Array, dy: Array, axes: Shape, dtype: DType) -> Array:
    """The sum of `x * dy` in one pass, where a 0 in `dy` gives 0."""
    return replayed(_sum_on_gpu, (axes, dtype, 1), (x, dy))[0]


def _extreme_on_gpu(axes: Shape, is_min: bool, given: Sequence[Array], _: object) -> list[Array]:
    x = compute.aligned(given[0])
    extremes, ties = _results(x, axes, x.dtype, compute_dtype(x.dtype))
    reduce.extremes_over(x, axes, dense.order_of(x), extremes, ties, is_min)
    return [extremes, ties]


@np.errstate(all="ignore")
def extreme(x: Array, axes: Shape, is_min: bool) -> Sequence[Array]:
    """With how many elements equal each. No slice may be empty."""
    if type(x) is np.ndarray:
        wide = x.astype(compute_dtype(x.dtype), copy=False)
        found = (np.min if is_min else np.max)(wide, axes, keepdims=True)
        ties = ((wide == found) | np.isnan(wide)).sum(axes, keepdims=True)
        return np.asarray(found, x.dtype), np.asarray(ties, wide.dtype)
    if not x.size:
        return [compute.empty(x, kept_shape(x.shape, axes), x.dtype)] * 2
    results: Sequence[Array] = replayed(_extreme_on_gpu, (axes, is_min), (x,))
    return results


def _variance_on_gpu(axes: Shape, ddof: float, given: Sequence[Array], _: object) -> list[Array]:
    x = compute.aligned(given[0])
    variances, means = _results(x, axes, *[compute_dtype(x.dtype)] * 2)
    reduce.variances_over(x, axes, dense.order_of(x), variances, means, ddof)
    return [variances, means]


@np.errstate(all="ignore")
def variance(x: Array, axes: Shape, ddof: float) -> Sequence[Array]:
    """With the means. Both have the compute type of `x`, which is real."""
    real = compute_dtype(x.dtype)
    if not x.size:
        return [compute.full(x, kept_shape(x.shape, axes), real, nan)] * 2
    if type(x) is np.ndarray:
        means = (wide := x.astype(np.float64, copy=False)).mean(axes, keepdims=True)
        squares = np.square(wide - means).sum(axes, keepdims=True)
        divisor = max(slice_size(x.shape, axes) - ddof, 0)
        return np.asarray(squares / divisor, real), np.asarray(means, real)
    results: Sequence[Array] = replayed(_variance_on_gpu, (axes, ddof), (x,))
    return results


def broadcast_axes(shape: Shape, full: Shape) -> Shape:
    """Those of `full` along which an array of that shape is repeated."""
    padded = (1,) * (len(full) - len(shape)) + shape
    return tuple([axis for axis, size in enumerate(full) if size != padded[axis]])


def unbroadcast(dy: Array, shape: Shape) -> Array:
    """The gradient of an array of that shape, from that of its broadcast."""
    if axes := broadcast_axes(shape, dy.shape):
        dy = total(dy, axes, compute.widened(dy.dtype))
    return dy.reshape(shape)
