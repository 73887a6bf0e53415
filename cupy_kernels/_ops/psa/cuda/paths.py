"""Choosing between the dense path, one GEMM over all pixels, and the halo-tiled windowed path."""

from typing import Any

from cupy_kernels._ops.psa.cuda import passes, windowed
from cupy_kernels._ops.psa.cuda.windowed import plan
from cupy_kernels._ops.psa.problem import Kept, Psa
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array


def path_of(problem: Psa, x: Array) -> Any:
    """The module whose `psa` and `psa_backward` to call. Both passes get the same one."""
    if x.size == 0 or not problem.window.moves:
        return passes
    is_faster = plan.is_faster(problem, x.dtype, *x.shape[:2], device_of(x).arch)
    return windowed if is_faster else passes


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> Any:
    return path_of(problem, x).psa(problem, x, attention, y)


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: Kept | None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    path_of(problem, x).psa_backward(problem, dy, x, attention, saved, dx, dattention)
