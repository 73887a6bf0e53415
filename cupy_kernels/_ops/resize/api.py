"""Resizing of signals, images and volumes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat, TypeAlias

from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.window import BatchAxis, Sizes
from cupy_kernels._ops.resize import cuda, geometry, reference
from cupy_kernels._ops.resize.problem import Filter
from cupy_kernels._types import Array

Mode: TypeAlias = Literal[
    "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "cubic", "bicubic"
]
Factors: TypeAlias = SupportsFloat | Sequence[SupportsFloat]


class _Resize(Operator):
    unread = {"x": None}
    backends = reference, cuda
    takes_complex = True

    def __init__(self, call: Call, size: Any, scale_factor: Any, **options: Any) -> None:
        self.batch = BatchAxis.beside_sizes(call["x"].shape, scale_factor if size is None else size)
        shape = self.batch.added_to(call["x"].shape)
        self.problem = geometry.checked(call.function, shape, size, scale_factor, **options)
        outputs = (axis.outputs for axis in self.problem.axes)
        self.call, self.shapes = call, {"y": self.batch.removed_from((*shape[:2], *outputs))}
        if self.problem.filter is Filter.NEAREST:
            call.keep_integers()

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
    size: Sizes | None = None,
    *,
    scale_factor: Factors | None = None,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    antialias: bool = False,
    out: Array | None = None,
) -> Array:
    """Give the spatial axes a new size, as PyTorch's ``interpolate`` does, with exact positions.

    Parameters
    ----------
    x : array, (N, C, ...)
        Real or complex, with one, two or three spatial axes. It may lack N if `size` or
        `scale_factor` has an entry for each.
    size : int or one for each axis
    scale_factor : float or one for each axis
        In place of `size`, which becomes ``floor(cells * scale_factor)``. Outputs then lie
        ``1 / scale_factor`` cells apart, unless the corners are aligned.
    mode : "nearest", "nearest-exact", "linear" or "cubic"
        "bilinear", "trilinear" and "bicubic" name the last two, for more than one axis. The nearest
        modes keep an integer or bool dtype.
    align_corners : bool
        Whether the centres of the corner pixels coincide, or the images' edges.
    antialias : bool
        Stretch a linear or cubic filter when shrinking, as Pillow does.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.resize([[[[0, 4]]]], (1, 4))
    array([[[[0., 1., 3., 4.]]]])
    >>> ck.resize([[[7, 9]]], scale_factor=2, mode="nearest")
    array([[[7, 7, 9, 9]]])
    """
    return run(resize, locals())


@gradient_of(resize)
def resize_backward(
    dy: Array,
    x: Array,
    size: Sizes | None = None,
    *,
    scale_factor: Factors | None = None,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    antialias: bool = False,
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
