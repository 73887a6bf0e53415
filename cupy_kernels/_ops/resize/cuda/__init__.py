"""Resizing on the GPU. No array may be empty."""

from cupy_kernels._blocks import dense, pairs
from cupy_kernels._ops.resize.cuda import gather, separable
from cupy_kernels._ops.resize.problem import Filter, Resize
from cupy_kernels._types import Array

# A gradient that is this many times the size of dy is mostly zeros.
SPARSE_GRADIENT = 16


def _is_gathered(problem: Resize, source: Array, target: Array, is_backward: bool) -> bool:
    """With up to four taps, one launch without tables is quicker."""
    if is_backward and target.size >= SPARSE_GRADIENT * source.size:
        return False
    is_bilinear = problem.filter is Filter.LINEAR and len(problem.axes) < 3
    return problem.filter is Filter.NEAREST or (is_bilinear and not problem.antialias)


def resize(problem: Resize, source: Array, target: Array, is_backward: bool) -> None:
    order = dense.image_order(target if is_backward else source)
    if source.dtype.kind == "c":
        with pairs.written(target, order) as result:
            resize(problem, pairs.read(source, order), result, is_backward)
        return
    kernels = gather if _is_gathered(problem, source, target, is_backward) else separable
    with dense.written(target, order) as result:
        kernels.resize(problem, dense.read(source, order), result, order[-1] == 1, is_backward)
