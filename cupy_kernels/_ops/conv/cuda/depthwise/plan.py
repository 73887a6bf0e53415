"""The host's side of kernels_cu/conv/depthwise/thread_tile.cuh."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, index_type
from cupy_kernels._blocks.window import UNIT_AXIS, WindowAxis
from cupy_kernels._ops.conv.cuda.axis import ConvAxis
from cupy_kernels._ops.conv.cuda.depthwise import heuristics
from cupy_kernels._ops.conv.cuda.depthwise.heuristics import DepthwiseProblem, ThreadTile
from cupy_kernels._ops.conv.cuda.views import View, ViewStrides
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Array, DType


class ImageLayout(NamedTuple):
    strides: ViewStrides
    rows: int
    cols: int


class DepthwiseParams(NamedTuple):
    input: ImageLayout
    output: ImageLayout
    depth: ConvAxis
    input_channels: int
    channel_tiles_per_group: Divisor
    channel_tiles: Divisor
    tiles: list[Divisor]
    tile_count: int


class DepthwisePlan(NamedTuple):
    """With `rows_as_depth`, the rows of a 2-D window that fits no tile become its depth."""

    problem: DepthwiseProblem
    tile: ThreadTile
    depth: WindowAxis
    rows_as_depth: bool

    def in_kernel_axes(self, view: View) -> View:
        return view.swapped(3, 4) if self.rows_as_depth else view

    def params(self, input: Array, output: Array) -> DepthwiseParams:
        problem, tile = self.problem, self.tile
        views = [self.in_kernel_axes(View.of_images(a, problem.groups)) for a in (input, output)]
        tiles = views[1].shape[3], *problem.tiles_in_plane(tile)
        return DepthwiseParams(
            ImageLayout(views[0].kernel_strides, *views[0].shape[4:]),
            ImageLayout(views[1].kernel_strides, *views[1].shape[4:]),
            ConvAxis.of(self.depth, problem.is_transposed),
            problem.inputs,
            Divisor.of(problem.outputs // tile.outputs),
            Divisor.of(problem.channel_tiles(tile)),
            list(map(Divisor.of, tiles)),
            len(output) * prod(tiles) * (1 if problem.is_wgrad else problem.channel_tiles(tile)),
        )


def index_type_for(conv: Convolution, *arrays: Array) -> DType:
    """Threads also work out offsets into the padding."""
    padded = prod(a.low + a.size + a.span + 8 * a.stride for a in conv.axes)
    return index_type(max(array.size + padded * array.shape[1] for array in arrays))


def _alignment(array: Array, order: list[int]) -> int:
    """That of the array, or of the dense copy that will replace it."""
    is_kept = dense.is_dense(array, order)
    return dense.widest_pack(array) if is_kept else PACK_BYTES // int(array.itemsize)


def plan_for(
    conv: Convolution,
    input: Array,
    output: Array,
    order: list[int],
    is_wgrad: bool,
    has_activation: bool = False,
) -> DepthwisePlan | None:
    for rows_as_depth in (False, True)[: 1 + (conv.axes[0] == UNIT_AXIS)]:
        depth, height, width = conv.axes
        depth, height = (height, depth) if rows_as_depth else (depth, height)
        problem = DepthwiseProblem(
            height,
            width,
            conv.is_transposed,
            is_wgrad,
            len(output) * (depth.size if conv.is_transposed else depth.outputs),
            conv.groups,
            input.shape[1] // conv.groups,
            output.shape[1] // conv.groups,
            order[-1] == 1,
            _alignment(input, order),
            _alignment(output, order),
            input.itemsize,
            has_activation,
        )
        if tile := heuristics.choose(problem, device_of(input).sm_count):
            return DepthwisePlan(problem, tile, depth, rows_as_depth)
    return None
