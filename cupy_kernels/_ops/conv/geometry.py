"""Turning shapes and options into a validated `Convolution`."""

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from cupy_kernels._blocks.boundary.problem import ZEROS, Extension
from cupy_kernels._blocks.window import Window, WindowAxis
from cupy_kernels._core import checks
from cupy_kernels._core.boundaries import boundary_mode, check_extensible
from cupy_kernels._core.call import check_size
from cupy_kernels._core.window import (
    BatchAxis,
    Padding,
    Sizes,
    nonempty_spatial_shape,
    padding_pairs,
    spatial_shape,
    window_of,
)
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._types import Array, Shape

Algo: TypeAlias = Literal["auto", "direct", "implicit_gemm", "fft"]


class Settings(NamedTuple):
    """The keywords that all the functions share, as they were given."""

    stride: Sizes
    padding: Padding
    dilation: Sizes
    groups: Any
    flip: bool
    algo: str
    tf32: bool
    padding_mode: str = "zeros"


class Geometry(NamedTuple):
    """`y_shape` has a batch axis even if the caller's arrays lack one."""

    problem: Convolution
    y_shape: Shape
    flip: bool
    batch: BatchAxis

    @property
    def result_shape(self) -> Shape:
        return self.batch.removed_from(self.y_shape)

    def oriented(self, weights: Array) -> Array:
        """The view of `w`, or of its gradient, that the backends take."""
        backwards = (slice(None, None, -1),) * len(self.problem.axes)
        return weights[(..., *backwards)] if self.flip else weights


def shape_argument(function: str, name: str, value: object) -> Shape:
    items = checks.as_items(value, 1)
    if checks.is_int(value) or not all(map(checks.is_int, items)):
        raise TypeError(f"{function}: {name} must be a sequence of ints, not {value!r}")
    if min(items, default=0) < 0:
        raise ValueError(f"{function}: {name} must not be negative, but is {value!r}")
    return tuple(map(int, items))


def _checked_groups(function: str, x: Shape, w: Shape, groups: Any) -> int:
    spatial_shape(function, x)
    if len(w) != len(x):
        raise ValueError(
            f"{function}: w must have {len(x)} axes like x of shape {x}, or one more if x has no "
            f"batch axis, but has shape {w}"
        )
    if 0 in w[2:]:
        raise ValueError(f"{function}: the kernel must not be empty, but w has shape {w}")
    if not checks.is_int(groups):
        raise TypeError(f"{function}: groups must be an int, not {groups!r}")
    if groups < 1:
        raise ValueError(f"{function}: groups must be positive, but is {groups}")
    for name, channels in (("x", x[1]), ("w", w[0])):
        if channels % groups:
            raise ValueError(
                f"{function}: groups={groups} does not divide the {channels} channels of {name} "
                f"(x has shape {x}, and w {w})"
            )
    return int(groups)


def _check_channels(function: str, x: Shape, w: Shape, groups: int, needed: int) -> None:
    if x[1] != needed:
        raise ValueError(
            f"{function}: x has {x[1]} channels, but w of shape {w} with groups={groups} "
            f"needs {needed}"
        )


def _geometry(
    function: str,
    axes: Window,
    y_shape: Shape,
    batch: BatchAxis,
    settings: Settings,
    is_transposed: bool,
) -> Geometry:
    extension = Extension(boundary_mode(function, "padding_mode", settings.padding_mode))
    if all(max(axis.low, axis.high) <= 0 for axis in axes):
        extension = ZEROS
    check_extensible(function, extension, [(axis.size, axis.low, axis.high) for axis in axes])
    problem = Convolution(
        tuple(axis.plainest for axis in axes),
        int(settings.groups),
        checks.choice(function, "algo", settings.algo, get_args(Algo)),
        checks.flag(function, "tf32", settings.tf32),
        is_transposed,
        extension=extension,
    )
    return Geometry(problem, y_shape, checks.flag(function, "flip", settings.flip), batch)


def plain(function: str, x: Shape, w: Shape, settings: Settings) -> Geometry:
    x = (batch := BatchAxis.beside_kernel(x, w)).added_to(x)
    groups = _checked_groups(function, x, w, settings.groups)
    _check_channels(function, x, w, groups, w[1] * groups)
    axes = window_of(function, x, w[2:], *settings[:3], noun="kernel", may_crop=True)
    y_shape = x[0], w[0], *(axis.outputs for axis in axes)
    layer = _geometry(function, axes, y_shape, batch, settings, is_transposed=False)
    if layer.problem.needs_padded_copy or settings.algo == "fft":
        check_size(function, "x with its padding", layer.problem.padded_shape(x))
    return layer


def _output_padding(function: str, value: object, rank: int) -> Shape:
    items = checks.as_items(value, rank)
    if not all(map(checks.is_int, items)):
        raise TypeError(f"{function}: output_padding must be an int or {rank} ints, not {value!r}")
    if len(items) != rank:
        raise ValueError(f"{function}: output_padding must have {rank} ints, but is {value!r}")
    return tuple(map(int, items))


def _grown_size(function: str, index: int, axis: WindowAxis, extra: int) -> int:
    """The cells of an axis whose window has exactly these outputs, and `extra` more."""
    if not 0 <= extra < max(axis.stride, axis.dilation):
        raise ValueError(
            f"{function}: output_padding must be at least 0 and below the stride ({axis.stride}) "
            f"or the dilation ({axis.dilation}) of axis {index}, but is {extra}"
        )
    covered = (axis.outputs - 1) * axis.stride + axis.span + extra
    if covered <= axis.low + axis.high:
        raise ValueError(
            f"{function}: padding ({axis.low}, {axis.high}) leaves none of the {covered} cells "
            f"of axis {index}"
        )
    return covered - axis.low - axis.high


def transposed(
    function: str, x: Shape, w: Shape, settings: Settings, output_padding: Sizes
) -> Geometry:
    x = (batch := BatchAxis.beside_kernel(x, w)).added_to(x)
    groups = _checked_groups(function, x, w, settings.groups)
    _check_channels(function, x, w, groups, w[0])
    rank = len(nonempty_spatial_shape(function, x))
    if isinstance(settings.padding, str):
        checks.choice(function, "padding", settings.padding, ("valid",))
    strides = checks.sizes(function, "stride", settings.stride, rank)
    dilations = checks.sizes(function, "dilation", settings.dilation, rank)
    pairs = padding_pairs(function, settings.padding, rank)
    sizes = []
    for a, extra in enumerate(_output_padding(function, output_padding, rank)):
        axis = WindowAxis(0, w[2 + a], strides[a], dilations[a], *pairs[a], x[2 + a])
        sizes.append(_grown_size(function, 2 + a, axis, extra))
    y_shape = x[0], w[1] * groups, *sizes
    axes = window_of(function, y_shape, w[2:], strides, pairs, dilations, noun="kernel")
    # Output padding beyond the stride makes room for windows that x has no cell for.
    axes = tuple(axis._replace(outputs=size) for axis, size in zip(axes, x[2:], strict=True))
    return _geometry(function, axes, y_shape, batch, settings, is_transposed=True)
