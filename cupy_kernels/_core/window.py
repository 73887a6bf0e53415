"""Turning a window's arguments into a validated `Window`."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

from cupy_kernels._blocks.window import Window, WindowAxis
from cupy_kernels._core import checks
from cupy_kernels._core.chunks import Axes, along
from cupy_kernels._types import Array, Shape

Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = SupportsIndex | Sequence[Sizes] | Literal["valid", "same", "full"]

# Kernels add up a few such lengths in 64 bits.
MOST_CELLS = 2**60


class BatchAxis(NamedTuple):
    """An `x` of shape (C, spatial...) is worked on as a batch of one."""

    is_missing: bool

    @classmethod
    def beside_kernel(cls, x: Shape, w: Shape) -> "BatchAxis":
        return cls(2 <= len(x) == len(w) - 1 <= 4)

    @classmethod
    def beside_sizes(cls, x: Shape, sizes: object) -> "BatchAxis":
        """A single int says nothing about the number of spatial axes."""
        return cls(1 <= len(checks.as_items(sizes, 0)) == len(x) - 1 <= 3)

    def added_to(self, shape: Shape) -> Shape:
        return (1,) * self.is_missing + shape

    def removed_from(self, shape: Shape) -> Shape:
        return shape[self.is_missing :]

    def chunk_axes(self, rank: int, *axes: int) -> Axes:
        """For an array of this rank that is cut along these axes of (N, C, ...)."""
        return along([axis - self.is_missing for axis in axes], rank)

    def view(self, array: Array) -> Array:
        return array[None] if self.is_missing else array


def spatial_shape(function: str, shape: Shape, name: str = "x") -> Shape:
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            f"{function}: {name} must have 3, 4 or 5 axes (N, C and 1 to 3 spatial ones), "
            f"but has shape {shape}"
        )
    return shape[2:]


def nonempty_spatial_shape(function: str, shape: Shape) -> Shape:
    if 0 in (sizes := spatial_shape(function, shape)):
        raise ValueError(f"{function}: every spatial axis needs a cell, but x has shape {shape}")
    return sizes


def padding_pairs(
    function: str, padding: Any, rank: int, may_crop: bool = False
) -> list[tuple[int, int]]:
    if isinstance(padding, str):
        checks.choice(function, "padding", padding, ("valid", "same", "full")[: 2 + may_crop])
        padding = 0
    items = checks.as_items(padding, rank)
    pairs = [item if isinstance(item, tuple | list) else (item, item) for item in items]
    if not all(checks.is_int(cells) for pair in pairs for cells in pair):
        raise TypeError(
            f"{function}: padding must be an int, an int or a (low, high) pair for each axis, "
            f"'valid' or 'same', not {padding!r}"
        )
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"{function}: padding must have one int or (low, high) pair for each of the {rank} "
            f"spatial axes, but is {padding!r}"
        )
    if not may_crop and min(map(min, pairs)) < 0:
        raise ValueError(f"{function}: padding must not be negative, but is {padding!r}")
    return [(int(low), int(high)) for low, high in pairs]


def _same_padding(axis: WindowAxis) -> tuple[int, int]:
    total = max(axis._replace(outputs=-(-axis.size // axis.stride)).overhang, 0)
    return total // 2, total - total // 2


def _with_outputs(
    function: str, noun: str, index: int, axis: WindowAxis, ceil_mode: bool
) -> WindowAxis:
    padded = axis.low + axis.size + axis.high
    if (longest := max(padded, axis.span, axis.stride, axis.dilation, abs(axis.low))) > MOST_CELLS:
        raise ValueError(
            f"{function}: axis {index} comes to {longest} cells with its {noun} and padding, "
            f"but the limit is {MOST_CELLS}"
        )
    outputs = (padded - axis.span + ceil_mode * (axis.stride - 1)) // axis.stride + 1
    if outputs < 1:
        raise ValueError(
            f"{function}: the {noun} spans {axis.span} cells of axis {index}, "
            f"but that has {padded} with its padding"
        )
    if ceil_mode:
        outputs = max(min(outputs, -(-(axis.low + axis.size) // axis.stride)), 1)
    return axis._replace(outputs=outputs)


def window_of(
    function: str,
    shape: Shape,
    window: Sizes,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool = False,
    noun: str = "window",
    may_crop: bool = False,
) -> Window:
    """`shape` is that of the whole input, (N, C, ...). `may_crop` also allows "full"."""
    sizes = spatial_shape(function, shape)
    named = {"window": window, "stride": stride, "dilation": dilation}
    columns = [checks.sizes(function, name, value, len(sizes)) for name, value in named.items()]
    axes = [WindowAxis._make((*row, 0, 0, 0)) for row in zip(sizes, *columns, strict=True)]
    is_same = isinstance(padding, str) and padding == "same"
    pairs = padding_pairs(function, padding, len(axes), may_crop)
    if is_same:
        pairs = list(map(_same_padding, axes))
    elif isinstance(padding, str) and padding == "full":
        pairs = [(axis.span - 1, axis.span - 1) for axis in axes]
    return tuple(
        axis
        if is_same and axis.size == 0
        else _with_outputs(function, noun, index, axis._replace(low=low, high=high), ceil_mode)
        for index, (axis, (low, high)) in enumerate(zip(axes, pairs, strict=True), start=2)
    )
