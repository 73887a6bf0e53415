"""Resizing of images."""

from collections.abc import Mapping
from typing import (
    Literal,
    TypeAlias,
)

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.window import MOST_CELLS, BatchAxis, Sizes, nonempty_spatial_shape
from cupy_kernels._ops.resize import cuda, reference
from cupy_kernels._ops.resize.problem import Resize, ResizeAxis
from cupy_kernels._types import Array

Mode: TypeAlias = Literal["bilinear", "nearest"]


def _axis(inputs: int, outputs: int, is_linear: bool, aligns_corners: bool) -> ResizeAxis:
    if not is_linear:
        return ResizeAxis(inputs, outputs, inputs, 0, outputs)
    if aligns_corners:
        return ResizeAxis(inputs, outputs, max(inputs - 1, 1), 0, max(outputs - 1, 1))
    # Centres lie at halves.
    return ResizeAxis(inputs, outputs, 2 * inputs, inputs - outputs, 2 * outputs)


class _Resize(Operator):
    backends = reference, cuda

    def __init__(self, call: Call, size: Sizes, mode: Mode, align_corners: bool) -> None:
        self.batch = BatchAxis.beside_sizes(call["x"].shape, size)
        function, shape = call.function, self.batch.added_to(call["x"].shape)
        is_linear = checks.choice(function, "mode", mode, ("bilinear", "nearest")) == "bilinear"
        aligns = checks.flag(function, "align_corners", align_corners)
        if is_linear:
            checks.rank(function, "x", call["x"], ("N", "C", "H", "W")[self.batch.is_missing :])
        elif aligns:
            raise ValueError(f"{function}: align_corners must be False with mode 'nearest'")
        inputs = nonempty_spatial_shape(function, shape)
        outputs = checks.sizes(function, "size", size, len(inputs))
        pairs = list(zip(inputs, outputs, strict=True))
        if any(a * b > MOST_CELLS for a, b in pairs):
            raise ValueError(f"{function}: {inputs} times {outputs} must not exceed {MOST_CELLS}")
        self.call, self.shapes = call, {"y": self.batch.removed_from((*shape[:2], *outputs))}
        self.problem = Resize(tuple(_axis(a, b, is_linear, aligns) for a, b in pairs), is_linear)

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.resize(self.problem, *map(self.batch.view, (self.call["x"], y)), False)

    def backward(self, dy: Array, dx: Array) -> None:
        if dx.size:
            self.backend.resize(self.problem, *map(self.batch.view, (dy, dx)), True)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], self.batch.chunk_axes(self.call["x"].ndim, 0, 1))


@runs(_Resize)
def resize(
    x: Array,
    size: Sizes,
    *,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    out: Array | None = None,
) -> Array:
    """Give the spatial axes a new size, as PyTorch's ``interpolate`` does without antialiasing.

    Parameters
    ----------
    x : array, (N, C, H, W)
        With "nearest" it may have one, two or three spatial axes. It may lack N if `size` has an
        entry for each.
    size : int or one for each axis
    mode : "bilinear" or "nearest"
        With "nearest", output i takes cell ``floor(i * inputs / outputs)``.
    align_corners : bool
        For "bilinear": whether the centres of the corner pixels coincide, or the images' edges.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.resize([[[[0, 4]]]], (1, 4))
    array([[[[0., 1., 3., 4.]]]])
    """
    return run(resize, locals())


@gradient_of(resize)
def resize_backward(
    dy: Array,
    x: Array,
    size: Sizes,
    *,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    out: Array | None = None,
) -> Array:
    """The gradient of `resize`. Only the shape and the layout of `x` matter.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.resize_backward([[[[0, 1, 0, 0]]]], [[[[0, 4]]]], (1, 4))
    array([[[[0.75, 0.25]]]])
    """
    return run(resize_backward, locals())
