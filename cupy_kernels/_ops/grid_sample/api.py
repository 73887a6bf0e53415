"""`grid_sample` and its two gradients."""

from collections.abc import Mapping
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import Call, Input
from cupy_kernels._core.chunks import Axes, along
from cupy_kernels._core.functions import Wrt, gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Operator
from cupy_kernels._ops.grid_sample import cuda, reference
from cupy_kernels._ops.grid_sample.problem import (
    MOST_KEYS,
    MOST_POINTS,
    PADDINGS,
    Sampling,
    key_count,
)
from cupy_kernels._types import Array

Mode: TypeAlias = Literal["bilinear", "nearest"]
PaddingMode: TypeAlias = Literal["zeros", "border", "reflection"]


class GridSampleGradients(NamedTuple):
    """The gradients of `grid_sample`. None is one that is not in ``wrt=``."""

    dx: Array
    dgrid: Array


def _check_arrays(function: str, x: Array, grid: Array) -> None:
    if x.ndim not in (4, 5) or 0 in x.shape[2:]:
        raise ValueError(
            f"{function}: x must be (N, C, H, W) or (N, C, D, H, W), with a cell on every spatial "
            f"axis, but has shape {x.shape}"
        )
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (len(x), x.ndim - 2):
        needed = ", ".join(map(str, (len(x), *"DHW"[5 - x.ndim :], x.ndim - 2)))
        raise ValueError(
            f"{function}: x of shape {x.shape} needs a grid of shape ({needed}), "
            f"but that has shape {grid.shape}"
        )
    if grid.dtype.kind == "c":
        raise TypeError(f"{function}: grid must be real, not {grid.dtype}")
    if prod(grid.shape[1:-1]) > MOST_POINTS or key_count(x.shape[2:]) > MOST_KEYS:
        raise ValueError(
            f"{function}: an image may have {MOST_POINTS} points, and {MOST_KEYS} cells with one "
            f"more on each axis, but x has shape {x.shape} and grid {grid.shape}"
        )


class _GridSample(Operator):
    inputs = {"x": Input(), "grid": Input(may_be_float32=True, may_be_real=True, is_positions=True)}
    backends = reference, cuda
    gradients_type = GridSampleGradients
    autocast = Autocast.FLOAT32
    takes_complex = True

    def __init__(self, call: Call, mode: Mode, padding_mode: str, align_corners: bool) -> None:
        function, x, grid = call.function, call["x"], call["grid"]
        self.problem = Sampling(
            checks.choice(function, "mode", mode, ("bilinear", "nearest")) == "bilinear",
            checks.choice(function, "padding_mode", padding_mode, PADDINGS),
            checks.flag(function, "align_corners", align_corners),
        )
        _check_arrays(function, x, grid)
        self.call, self.shapes = call, {"y": (*x.shape[:2], *grid.shape[1:-1])}

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.sample(self.problem, self.call["x"], self.call["grid"], y)

    def backward(self, dy: Array, dx: Array, dgrid: Array) -> None:
        x, grid = self.call["x"], self.call["grid"]
        if dx is not None:
            if dy.size:
                self.backend.image_gradient(self.problem, dy, grid, dx)
            else:
                arrays.fill(dx, 0)
        if dgrid is not None:
            if dy.size and self.problem.is_linear:
                self.backend.grid_gradient(self.problem, dy, x, grid, dgrid)
            else:
                arrays.fill(dgrid, 0)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "grid", "y"], along([0], self.call["x"].ndim))


@runs(_GridSample)
def grid_sample(
    x: Array,
    grid: Array,
    *,
    mode: Mode = "bilinear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool = False,
    out: Array | None = None,
) -> Array:
    """Sample images or volumes at the points of a grid, as in PyTorch.

    Parameters
    ----------
    x : array, (N, C, H, W) or (N, C, D, H, W)
        Real or complex.
    grid : array, (N, H', W', 2) or (N, D', H', W', 3)
        Each point is (x, y) or (x, y, z), from -1 to 1 across the width, the height and the depth.
        It may be float32 beside a half `x`. A point with a NaN gives NaN.
    mode : "bilinear" or "nearest"
        The first is trilinear in a volume. The second rounds halves to even.
    padding_mode : "zeros", "border" or "reflection"
        What lies outside the image.
    align_corners : bool
        Whether -1 and 1 are the centres of the corner pixels, or the image's edges.
    out : array, optional
        Where to write the result, (N, C, H', W') or (N, C, D', H', W').

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.grid_sample([[[[0, 4]]]], [[[[0, 0], [0.25, 0]]]])
    array([[[[2., 3.]]]])
    """
    return run(grid_sample, locals())


@gradient_of(grid_sample)
def grid_sample_backward(
    dy: Array,
    x: Array,
    grid: Array,
    *,
    mode: Mode = "bilinear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool = False,
    wrt: Wrt = None,
) -> GridSampleGradients:
    """The gradients ``(dx, dgrid)`` of `grid_sample`. Both repeat bit for bit.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.grid_sample_backward([[[[1]]]], [[[[0, 4]]]], [[[[0.25, 0]]]], wrt="x").dx
    array([[[[0.25, 0.75]]]])
    """
    gradients: GridSampleGradients = run(grid_sample_backward, locals())
    return gradients
