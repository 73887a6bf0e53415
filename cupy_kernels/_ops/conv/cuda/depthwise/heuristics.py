"""Choosing the thread tile of the depthwise kernels, by an estimate of its instructions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import gcd, lcm, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.taps import Taps
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._runtime.signature import Instance

# Limits on one thread's unrolled code: its registers, its FMAs, and the input pixels it spans.
MAX_REGISTERS = 128
MAX_FMAS = 2048
MAX_INPUT_PIXELS = 2048
# With fewer threads on each SM, smaller tiles are quicker.
ENOUGH_THREADS = 512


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


def _candidates(problem: DepthwiseProblem) -> Iterator[ThreadTile]:
    choices = _channel_choices(problem), (1, 2, 4, 7, 8), _width_choices(problem)
    for channels, rows, (cols, *packs) in product(*choices):
        height = Taps.of(problem.height, rows, problem.is_transposed)
        width = Taps.of(problem.width, cols, problem.is_transposed)
        yield ThreadTile(height, width, *channels, problem.is_channels_last, *packs)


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
    return 3 if has_many_addresses or _registers(problem, tile) > 100 else 4


def _fits(problem: DepthwiseProblem, tile: ThreadTile) -> bool:
    axes = tile.height, tile.width
    pixels = max(prod(t.reads for t in axes), *(max(t.pad, t.stride) for t in axes))
    return (
        _registers(problem, tile) <= MAX_REGISTERS
        and tile.fmas <= MAX_FMAS
        and pixels <= MAX_INPUT_PIXELS
    )


def _access_cost(tile: ThreadTile, pack: int, step: int) -> float:
    """An access costs more where gaps between the lanes keep it from coalescing."""
    return 4 * (1 if tile.is_channels_last else min(step / pack, 8))


def _cost(problem: DepthwiseProblem, tile: ThreadTile, sm_count: int) -> float:
    height, width, loads_weights = tile.height, tile.width, not problem.is_wgrad
    rows = min(height.reads, height.window * height.tile)
    loads = rows * ceil_div(min(width.reads, width.window * width.tile), tile.input_pack)
    stores = height.tile * width.tile // tile.output_pack
    stores *= 1 if tile.is_channels_last else tile.outputs
    conversions = rows * width.reads * tile.groups * tile.inputs
    conversions += tile.taps * tile.weights_per_tap * loads_weights
    body = tile.fmas + loads * _access_cost(tile, tile.input_pack, width.step)
    body += conversions * (problem.itemsize == 2)
    body += 3 * tile.taps * tile.inputs * loads_weights
    epilogue = stores * _access_cost(tile, tile.output_pack, width.tile) + tile.output_elements + 80
    trips = problem.inputs // tile.inputs
    cost = trips * (body + epilogue) if problem.is_wgrad else trips * body + 2 * epilogue
    threads = problem.planes * problem.channel_tiles(tile) * prod(problem.tiles_in_plane(tile))
    return cost * max(threads, ENOUGH_THREADS * sm_count)


@lru_cache(maxsize=1024)
def choose(problem: DepthwiseProblem, sm_count: int) -> ThreadTile | None:
    """None if the window is too large to unroll."""
    tiles = (tile for tile in _candidates(problem) if _fits(problem, tile))
    return min(tiles, key=lambda tile: _cost(problem, tile, sm_count), default=None)
