"""The layouts of a sub-convolution's im2col matrix. See kernels_cu/conv/sm80/params.cuh."""

from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides
from cupy_kernels._ops.conv.cuda.subconvs import SubConv
from cupy_kernels._ops.conv.cuda.views import View


class Im2colMode(NamedTuple):
    shape: LayoutShape
    a: LayoutStrides
    position: LayoutStrides
    other: LayoutStrides


class PaddingMask(NamedTuple):
    guards: int
    sizes: int


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(map(mul, a, b))


def _bit_fields(subconv: SubConv) -> tuple[list[int], PaddingMask]:
    """The value of 1 in each axis's field, or 0 where it needs none, and the mask."""
    units, unit, guards = [], 2, 1
    for axis in subconv:
        if (bit := axis.guard_bit) is None:
            units.append(0)
            continue
        units.append(unit)
        guards += unit << bit
        unit <<= bit + 1
    return units, PaddingMask(guards, 1 + _dot(units, [axis.input_size for axis in subconv]))


def _sliced(strides: Sequence[int], ranges: Sequence[range]) -> tuple[list[int], int]:
    """The strides and the first offset of axes that are sliced by these ranges."""
    steps, starts = [r.step for r in ranges], [r.start for r in ranges]
    return list(map(mul, strides, steps)), _dot(strides, starts)


def modes(
    subconv: SubConv, input: View, weights: View, output: View
) -> tuple[Im2colMode, Im2colMode, PaddingMask]:
    """The pixels, whose other array is `output`, and the taps, whose other array is `weights`."""
    outputs, taps, firsts, strides, dilations, _ = zip(*subconv, strict=True)
    units, padding = _bit_fields(subconv)
    spatial = input.strides[3:]

    shape = input.shape[0], *map(len, outputs)
    output_strides, output_start = _sliced(output.strides[3:], outputs)
    pixel_strides = input.strides[0], *map(mul, spatial, strides)
    first_position = padding.guards + _dot(units, firsts)
    pixel_mode = Im2colMode(
        LayoutShape.of(shape),
        LayoutStrides.of(shape, pixel_strides, _dot(spatial, firsts)),
        LayoutStrides.of(shape, [0, *map(mul, units, strides)], first_position),
        LayoutStrides.of(shape, [output.strides[0], *output_strides], output_start),
    )
    shape = *map(len, taps), input.channels
    weight_strides, weight_start = _sliced(weights.strides[3:], taps)
    tap_mode = Im2colMode(
        LayoutShape.of(shape),
        LayoutStrides.of(shape, [*map(mul, spatial, dilations), input.strides[2]]),
        LayoutStrides.of(shape, [*map(mul, units, dilations), 0]),
        LayoutStrides.of(shape, [*weight_strides, weights.strides[2]], weight_start),
    )
    return pixel_mode, tap_mode, padding
