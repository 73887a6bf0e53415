"""Pooling one axis at a time, where windows overlap so much that this saves work."""

from collections.abc import Sequence
from math import prod

from cupy_kernels._blocks import dense, pairs
from cupy_kernels._blocks.window import UNIT_AXIS
from cupy_kernels._ops.pooling.cuda import passes
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._runtime import memory, recording
from cupy_kernels._types import Array, DType, Shape, compute_dtype

# Writing an element and reading it again takes as long as this many taps.
PASS_TAPS = 24


def _stages(problem: Pooling) -> list[Pooling]:
    """The last axis goes first, so that the first maximum in row-major order still wins."""
    stages, sizes = [], [axis.size for axis in problem.axes]
    for index, axis in reversed(list(enumerate(problem.axes))):
        axes = [UNIT_AXIS._replace(size=size, outputs=size) for size in sizes]
        if axis != axes[index]:
            axes[index], sizes[index] = axis, axis.outputs
            stages.append(problem._replace(axes=tuple(axes)))

    def cost(stage: Pooling) -> int:
        return prod(axis.outputs for axis in stage.axes) * (stage.taps + PASS_TAPS)

    is_cheaper = len(stages) > 1 and sum(map(cost, stages)) < cost(problem)
    return stages if is_cheaper and problem.kind is not Kind.ADAPTIVE_MEAN else [problem]


def _scratch(like: Array, sizes: Shape, dtype: DType) -> Array:
    result = dense.empty(like, (*like.shape[:2], *sizes), dtype, dense.image_order(like))
    recording.allow(scratch_bytes=result.nbytes)
    return result


def _as_type(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    memory.assign(result := _scratch(array, array.shape[2:], dtype), array)
    return result


def pool(problem: Pooling, x: Array, y: Array | None, keeps_argmax: bool) -> list[Array | None]:
    """Returns what the gradient of a maximum needs."""
    if x.dtype.kind == "c":
        with pairs.written(y, order := dense.image_order(x)) as result:
            return pool(problem, pairs.read(x, order), result, keeps_argmax)
    stages, argmaxes = _stages(problem), []
    # Partial means must not be rounded to a half type.
    x = _as_type(x, compute_dtype(x.dtype)) if stages[1:] and problem.kind is Kind.MEAN else x
    for stage in stages:
        is_final = stage is stages[-1] and (y is None or y.dtype == x.dtype)
        pooled = y if is_final else _scratch(x, tuple(a.outputs for a in stage.axes), x.dtype)
        argmaxes.append(passes.pool(stage, x, pooled, keeps_argmax))
        x = pooled
    if x is not y:
        memory.assign(y, x)
    return argmaxes


def pool_backward(problem: Pooling, dy: Array, argmaxes: Sequence[Array | None], dx: Array) -> None:
    if dx.dtype.kind == "c":
        with pairs.written(dx, order := dense.image_order(dx)) as result:
            pool_backward(problem, pairs.read(dy, order), argmaxes, result)
        return
    stages = _stages(problem)
    dy = _as_type(dy, compute_dtype(dy.dtype)) if stages[1:] else dy
    for index, stage in reversed(list(enumerate(stages))):
        is_final = index == 0 and dx.dtype == dy.dtype
        spread = dx if is_final else _scratch(dx, tuple(a.size for a in stage.axes), dy.dtype)
        passes.pool_backward(stage, dy, argmaxes[index] if argmaxes else None, spread)
        dy = spread
    if dy is not dx:
        memory.assign(dx, dy)
