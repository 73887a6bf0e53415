"""Choosing the thread tile of the depthwise kernels, by an estimate of its instructions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from math import gcd, lcm, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.taps import Taps
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.signature import Instance

# Limits on one thread's unrolled code: its registers, its FMAs, and the input pixels it spans.
MAX_REGISTERS = 128
MAX_FMAS = 2048
MAX_INPUT_PIXELS = 2048
# NVRTC's optimizer is quadratic in the unrolled loads: 400 take about 1.5 s, and 4,000 take 25 s.
MAX_LOADS = 400
# An activation is inlined for each output, and in float64 it can be hundreds of instructions.
MAX_FLOAT64_ACTIVATIONS = 16
# With fewer threads on each SM, smaller tiles are quicker.
ENOUGH_THREADS = 512
# In windows.
TILE_HEIGHTS = 1, 2, 4, 7, 8


@dataclass(frozen=True)
class ThreadTile(Instance):
    """`inputs` and `outputs` are channels of each group, and the packs count pixels."""

    height: Taps
    width: Taps
    groups: int
    inputs: int
    outputs: int
    is_channels_last: bool
    input_pack: int
    output_pack: int
    loops_over_rows: bool = False

    @property
    def taps(self) -> int:
        return self.height.window * self.width.window

    @property
    def weights_per_tap(self) -> int:
        return self.groups * self.inputs * self.outputs

    @property
    def output_elements(self) -> int:
        return self.height.tile * self.width.tile * self.groups * self.outputs

    @property
    def input_rows(self) -> int:
        return min(self.height.reads, self.height.window * self.height.tile)

    @property
    def input_loads(self) -> int:
        pixels = min(self.width.reads, self.width.window * self.width.tile)
        return self.input_rows * ceil_div(pixels, self.input_pack)

    @property
    def output_accesses(self) -> int:
        packs = self.height.tile * self.width.tile // self.output_pack
        return packs * (1 if self.is_channels_last else self.outputs)

    @property
    def unrolled_fraction(self) -> float:
        return 1 / self.input_rows if self.loops_over_rows else 1

    @property
    def fmas(self) -> int:
        windows = prod(t.step if t.is_backward else t.tile for t in (self.height, self.width))
        return windows * self.taps * self.weights_per_tap


class DepthwiseProblem(NamedTuple):
    """`inputs` and `outputs` are the channels in a group, and each channel has `planes`.

    The alignments are the most elements in one access that each array's address allows.
    """

    height: WindowAxis
    width: WindowAxis
    is_transposed: bool
    is_wgrad: bool
    planes: int
    groups: int
    inputs: int
    outputs: int
    is_channels_last: bool
    input_alignment: int
    output_alignment: int
    itemsize: int
    has_activation: bool

    def tiles_in_plane(self, tile: ThreadTile) -> tuple[int, int]:
        rows, cols = (a.size if self.is_transposed else a.outputs for a in self[:2])
        return ceil_div(rows, tile.height.tile), ceil_div(cols, tile.width.tile)

    def channel_tiles(self, tile: ThreadTile) -> int:
        return self.groups // tile.groups * (self.outputs // tile.outputs)


def _channel_choices(problem: DepthwiseProblem) -> Iterator[tuple[int, int, int]]:
    """Groups, input channels and output channels."""

    def packs(count: int, widest: int) -> list[int]:
        return [n for n in (1, 2, 4, 8) if count % n == 0 and n <= widest]

    if not problem.is_channels_last:
        yield from ((1, 1, n) for n in (1, 2, 3, 4, 8) if problem.outputs % n == 0)
    elif problem.inputs == problem.outputs == 1:
        widest = min(problem.input_alignment, problem.output_alignment)
        yield from ((n, 1, 1) for n in packs(problem.groups, widest))
    else:
        # Only one choice of inputs, so that the order of a sum does not depend on the output array.
        inputs = packs(problem.inputs, min(problem.input_alignment, 4))[-1]
        yield from ((1, inputs, n) for n in packs(problem.outputs, problem.output_alignment))


def _width_choices(problem: DepthwiseProblem) -> Iterator[tuple[int, int, int]]:
    """The windows in a row of a tile, and the pixels in an input and in an output pack."""
    axis, is_transposed = problem.width, problem.is_transposed
    if problem.is_channels_last:
        yield from ((windows, 1, 1) for windows in (1, 2, 4, 7, 8))
        return
    alignments = problem.input_alignment, problem.output_alignment
    x_alignment, y_alignment = alignments[::-1] if is_transposed else alignments
    for x_pack in (n for n in (1, 2, 4, 8) if n <= x_alignment and axis.size % n == 0):
        for times in (1, 2, 4, 7):
            # A tile covers whole packs of x, and whole strides.
            windows = lcm(x_pack, axis.stride) // axis.stride * times
            packs = x_pack, gcd(windows, axis.outputs, y_alignment)
            yield windows, packs[is_transposed], packs[not is_transposed]


def _candidates(problem: DepthwiseProblem, heights: Iterable[int]) -> Iterator[ThreadTile]:
    choices = _channel_choices(problem), heights, _width_choices(problem)
    for channels, rows, (cols, input_pack, output_pack) in product(*choices):
        height = Taps.of(problem.height, rows, problem.is_transposed)
        width = Taps.of(problem.width, cols, problem.is_transposed)
        yield ThreadTile(
            height, width, *channels, problem.is_channels_last, input_pack, output_pack
        )


def _registers(problem: DepthwiseProblem, tile: ThreadTile) -> int:
    """The output tile, an input row, and the weights or their gradients that are live."""
    height, width = tile.height, tile.width
    row = min(width.reads, width.window * width.tile) * tile.groups * tile.inputs
    live_rows = height.window if problem.is_wgrad else min(height.tile, height.window)
    weights = live_rows * width.window * tile.weights_per_tap
    return (tile.output_elements + row + weights) * max(problem.itemsize // 4, 1)


def occupancy(problem: DepthwiseProblem, tile: ThreadTile) -> int:
    """Blocks on an SM. Four leave a thread 128 registers, and three leave it 168."""
    has_many_addresses = problem.is_wgrad and problem.is_channels_last
    if has_many_addresses or (registers := _registers(problem, tile)) > 100:
        return 3
    # A thread of wgrad loads one tile at a time, so small tiles need more warps to hide latency.
    return 8 if problem.is_wgrad and registers <= 16 else 4


def _fits(problem: DepthwiseProblem, tile: ThreadTile) -> bool:
    axes = tile.height, tile.width
    pixels = prod(t.reads for t in axes) * tile.unrolled_fraction
    return (
        _registers(problem, tile) <= MAX_REGISTERS
        and tile.fmas * tile.unrolled_fraction <= MAX_FMAS
        and max(pixels, *(max(t.pad, t.stride) for t in axes)) <= MAX_INPUT_PIXELS
    )


def _unrolled_loads(problem: DepthwiseProblem, tile: ThreadTile) -> float:
    """The load instructions in the kernel's code: of the input, and of the weights or dy."""
    if problem.is_wgrad:
        return tile.input_loads + tile.output_accesses
    channels = tile.groups * tile.outputs
    is_one_pack = channels.bit_count() == 1 and channels * problem.itemsize <= PACK_BYTES
    weight_loads = tile.taps * tile.inputs * (1 if is_one_pack else channels)
    return (tile.input_loads + weight_loads) * tile.unrolled_fraction


def _compile_cost(problem: DepthwiseProblem, tile: ThreadTile) -> float:
    """1 for every tile within the limits on compile time, and more for the others."""
    activations = tile.output_elements if problem.has_activation and problem.itemsize == 8 else 0
    return max(1, _unrolled_loads(problem, tile) / MAX_LOADS, activations / MAX_FLOAT64_ACTIVATIONS)


def _access_cost(tile: ThreadTile, pack: int, step: int) -> float:
    """An access costs more where gaps between the lanes keep it from coalescing."""
    return 4 * (1 if tile.is_channels_last else min(step / pack, 8))


def _cost(problem: DepthwiseProblem, tile: ThreadTile, sm_count: int) -> float:
    width, loads_weights = tile.width, not problem.is_wgrad
    conversions = tile.input_rows * width.reads * tile.groups * tile.inputs
    conversions += tile.taps * tile.weights_per_tap * loads_weights
    body = tile.fmas + tile.input_loads * _access_cost(tile, tile.input_pack, width.step)
    body += conversions * (problem.itemsize == 2)
    body += 3 * tile.taps * tile.inputs * loads_weights
    body += 8 * tile.input_rows * tile.loops_over_rows
    epilogue = tile.output_accesses * _access_cost(tile, tile.output_pack, width.tile)
    epilogue += tile.output_elements + 80
    trips = problem.inputs // tile.inputs
    cost = trips * (body + epilogue) if problem.is_wgrad else trips * body + 2 * epilogue
    threads = problem.planes * problem.channel_tiles(tile) * prod(problem.tiles_in_plane(tile))
    return cost * max(threads, ENOUGH_THREADS * sm_count)


@lru_cache(maxsize=1024)
def choose(problem: DepthwiseProblem, sm_count: int) -> ThreadTile | None:
    """None if the window is too large to unroll.

    If the best tile would be slow to compile, tiles that loop over the window's rows compete too.
    """
    cost = partial(_cost, problem, sm_count=sm_count)
    tiles = [tile for tile in _candidates(problem, TILE_HEIGHTS) if _fits(problem, tile)]
    best = min(tiles, key=cost, default=None)
    if best is None or _compile_cost(problem, best) == 1:
        return best
    if not problem.is_wgrad:
        looping = (replace(tile, loops_over_rows=True) for tile in _candidates(problem, [1]))
        tiles += (tile for tile in looping if _fits(problem, tile))
    return min(tiles, key=lambda tile: (_compile_cost(problem, tile), cost(tile)))
