"""The host's side of kernels_cu/pooling/stencil.cuh: which tile of results a thread makes."""

from dataclasses import dataclass
from math import gcd, lcm, prod

from cupy_kernels._blocks.taps import Taps
from cupy_kernels._ops.pooling.cuda.job import Job
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._runtime.signature import Instance

# Limits on what one thread's unrolled code holds: numbers read, results, and pairs of the two.
MOST_READS = 160
MOST_RESULTS = 128
MOST_PAIRS = 512
MOST_TAPS = 128
BYTES_PER_THREAD = 32
# Each window is a kernel to compile, so of those that follow the input only small squares get one.
MOST_ADAPTIVE_SIDE = 8


@dataclass(frozen=True)
class Stencil(Instance):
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
            self.reads <= MOST_READS
            and self.results <= MOST_RESULTS
            and pairs * max(self.channel_pack, 1) <= MOST_PAIRS
        )


def stencil(job: Job, widest: int, rows: int = 1, columns: int = 1) -> Stencil:
    """The smallest tile that has packs of up to `widest`, times `rows` and `columns`."""
    last, is_backward = job.axes[-1], job.is_backward
    cells = 1 if job.channels > 1 else widest
    inputs = gcd(last.size, cells)
    # Either way, a tile covers whole packs of the input and whole strides.
    outputs = lcm(inputs, last.stride) // last.stride * columns
    taps = [Taps.of(a, n, is_backward) for a, n in zip(job.axes, (1, rows, outputs), strict=True)]
    packs = inputs, gcd(outputs, last.outputs, cells)
    source, target = packs[::-1] if is_backward else packs
    channel_pack = gcd(job.channel_pack, widest) if job.channel_pack else 0
    return Stencil(taps[0], taps[1], taps[2], len(job.problem.axes), channel_pack, source, target)


def _is_worth_unrolling(problem: Pooling) -> bool:
    if problem.kind is Kind.ADAPTIVE_MEAN or problem.taps > MOST_TAPS:
        return False
    (side, _), *others = {(axis.window, axis.stride) for axis in problem.axes}
    return not problem.follows_shape or (side <= MOST_ADAPTIVE_SIDE and not others)


def best_stencil(job: Job) -> Stencil | None:
    """None if the window is left to the general kernel."""
    if not _is_worth_unrolling(job.problem):
        return None
    widths = [width for width in (8, 4, 2, 1) if width <= job.widest]
    widest = next((width for width in widths if stencil(job, width).fits), None)
    if widest is None:
        return None
    best, (_, height, width) = stencil(job, widest), job.axes
    # A larger tile has more loads in flight, and shares more of them between its windows.
    shares_rows = height.span > height.stride and not (
        job.has_argmax and (job.is_backward or job.channels > 1)
    )
    steps = [(2, 1), (4, 1), (4, 2)] if height.outputs > 1 else [(1, 2), (1, 4)]
    for rows, columns in steps:
        larger = stencil(job, widest, rows, columns)
        cells = best.results * (1 if job.is_backward else height.stride * width.stride)
        # Narrow packs leave more instructions to each byte, and so more to gain.
        wanted = BYTES_PER_THREAD * (2 if job.channels == 1 and width.size % 2 else 1)
        is_enough = cells * job.dtype.itemsize >= wanted and not (shares_rows and rows == 2)
        if is_enough or not larger.fits or rows > height.outputs:
            break
        best = larger
    return best
