"""Choosing the thread tile of kernels_cu/pooling/thread_tile.cuh."""

from dataclasses import dataclass
from math import gcd, lcm, prod

from cupy_kernels._blocks.taps import Taps
from cupy_kernels._ops.pooling.cuda.params import PoolPass
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._runtime.signature import Instance

# Limits on one thread's unrolled code: values read, results, and (value, result) pairs.
MAX_READS = 160
MAX_RESULTS = 128
MAX_PAIRS = 512
MAX_TAPS = 128
# Unrolling tests every source cell against every result. A gradient's tile spans whole strides, so
# it may need many such trials for few pairs, and 3,000 can take NVRTC over ten seconds.
MAX_BACKWARD_TRIALS = 1280
BYTES_PER_THREAD = 32
# Each window is a kernel to compile, so of adaptive windows only small square ones are unrolled.
MAX_ADAPTIVE_SIDE = 8


@dataclass(frozen=True)
class PoolTileShape(Instance):
    depth: Taps
    height: Taps
    width: Taps
    rank: int
    channel_pack: int
    source_cells: int
    target_cells: int

    @property
    def tile(self) -> list[int]:
        return [taps.tile for taps in (self.depth, self.height, self.width)]

    @property
    def reads(self) -> int:
        return self.depth.reads * self.height.reads * self.width.reads * max(self.channel_pack, 1)

    @property
    def results(self) -> int:
        return prod(self.tile) * max(self.channel_pack, 1)

    @property
    def fits(self) -> bool:
        axes = self.depth, self.height, self.width
        pairs = prod(t.window * (t.step if t.is_backward else t.tile) for t in axes)
        return (
            self.reads <= MAX_READS
            and self.results <= MAX_RESULTS
            and pairs * max(self.channel_pack, 1) <= MAX_PAIRS
            and not (self.width.is_backward and self.reads * prod(self.tile) > MAX_BACKWARD_TRIALS)
        )


def tile_shape(work: PoolPass, max_width: int, rows: int = 1, columns: int = 1) -> PoolTileShape:
    """The smallest tile that has packs of up to `max_width`, times `rows` and `columns`."""
    last, is_backward = work.axes[-1], work.is_backward
    cells = 1 if work.channels > 1 else max_width
    inputs = gcd(last.size, cells)
    # In both passes, a tile covers whole packs of the input and whole strides.
    outputs = lcm(inputs, last.stride) // last.stride * columns
    taps = [Taps.of(a, n, is_backward) for a, n in zip(work.axes, (1, rows, outputs), strict=True)]
    packs = inputs, gcd(outputs, last.outputs, cells)
    source, target = packs[::-1] if is_backward else packs
    channel_pack = gcd(work.channel_pack, max_width) if work.channel_pack else 0
    return PoolTileShape(
        taps[0], taps[1], taps[2], len(work.problem.axes), channel_pack, source, target
    )


def _is_worth_unrolling(problem: Pooling) -> bool:
    if problem.kind is Kind.ADAPTIVE_MEAN or problem.taps > MAX_TAPS:
        return False
    (side, _), *others = {(axis.window, axis.stride) for axis in problem.axes}
    return not problem.follows_shape or (side <= MAX_ADAPTIVE_SIDE and not others)


def best_tile_shape(work: PoolPass) -> PoolTileShape | None:
    """None if the window is left to the general kernel."""
    if not _is_worth_unrolling(work.problem):
        return None
    widths = [width for width in (8, 4, 2, 1) if width <= work.max_width]
    max_width = next((width for width in widths if tile_shape(work, width).fits), None)
    if max_width is None:
        return None
    best, (_, height, width) = tile_shape(work, max_width), work.axes
    # A larger tile has more loads in flight, and shares more of them between its windows.
    shares_rows = height.span > height.stride and not (
        work.has_argmax and (work.is_backward or work.channels > 1)
    )
    steps = [(2, 1), (4, 1), (4, 2)] if height.outputs > 1 else [(1, 2), (1, 4)]
    for rows, columns in steps:
        larger = tile_shape(work, max_width, rows, columns)
        cells = best.results * (1 if work.is_backward else height.stride * width.stride)
        # Narrow packs leave more instructions to each byte, and so more to gain.
        wanted = BYTES_PER_THREAD * (2 if work.channels == 1 and width.size % 2 else 1)
        is_enough = cells * work.dtype.itemsize >= wanted and not (shares_rows and rows == 2)
        if is_enough or not larger.fits or rows > height.outputs:
            break
        best = larger
    return best
