"""The norms on the GPU. `x` must not be empty."""

from typing import Any

from cupy_kernels._ops.norm.cuda import by_axes, by_groups
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._types import Array


def _passes(problem: Norm) -> Any:
    return by_axes if problem.groups is None else by_groups


def normalize(problem: Norm, x: Array, affine: Affine, y: Array | None, *, saves: bool) -> Array:
    """With `saves`, returns the statistics. Without `y`, only those are found."""
    statistics = _passes(problem).normalize(problem, x, affine, y, saves)
    return statistics if saves else None


def backward(
    problem: Norm, dy: Array, x: Array, affine: Affine, saved: Array, dx: Array, sums: Affine
) -> None:
    saved = normalize(problem, x, affine, None, saves=True) if saved is None else saved
    _passes(problem).backward(problem, dy, x, affine, saved, dx, sums)
