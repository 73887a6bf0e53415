"""The host's side of kernels_cu/pooling/: which kernel runs, and what a thread of it makes.

Everything here is a pure function of the job and the device.
"""

from dataclasses import dataclass
from enum import IntEnum
from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._cuda.divisor import Divisor, ceil_div, ceil_power_of_two, index_type
from cupy_kernels._problems.pooling import Kind, Pooling
from cupy_kernels._problems.window import WindowAxis
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.signature import Instance, TemplateValue
from cupy_kernels._types import DType

THREADS = 128
# Limits on what one thread's unrolled code holds: numbers read, results, and pairs of the two.
MOST_READS = 160
MOST_RESULTS = 128
MOST_PAIRS = 512
MOST_TAPS = 128
MOST_STAGE_BYTES = 2**16
BYTES_PER_THREAD = 32

_UNIT = WindowAxis(size=1, window=1, stride=1, dilation=1, low=0, high=0, outputs=1)


class Pool(IntEnum):
    MAX = 0
    ARGMAX = 1
    MEAN = 2
    EVEN_MEAN = 3
    ADAPTIVE_MEAN = 4


class Job(NamedTuple):
    """`channels` is 1 in C order. `widest` is the longest pack that the addresses allow."""

    problem: Pooling
    planes: int
    channels: int
    dtype: DType
    widest: int
    has_argmax: bool
    is_backward: bool

    @property
    def axes(self) -> tuple[WindowAxis, ...]:
        return (_UNIT, _UNIT, *self.problem.axes)[-3:]

    @property
    def targets(self) -> list[int]:
        return [axis.size if self.is_backward else axis.outputs for axis in self.axes]

    @property
    def channel_pack(self) -> int:
        return gcd(self.channels, self.widest) if self.channels > 1 else 0

    @property
    def pool(self) -> Pool:
        problem = self.problem
        if problem.kind is Kind.MAX:
            return Pool.ARGMAX if self.has_argmax else Pool.MAX
        if problem.kind is Kind.ADAPTIVE_MEAN:
            return Pool.ADAPTIVE_MEAN
        ranges = zip(problem.axes, map(problem.counted, range(3)), strict=False)
        is_even = all(low <= -a.low and a.size + a.overhang <= high for a, (low, high) in ranges)
        return Pool.EVEN_MEAN if is_even else Pool.MEAN

    @property
    def index_type(self) -> DType:
        extents = [a.low + a.size + a.high + a.span + a.stride for a in self.axes]
        if self.problem.kind is Kind.ADAPTIVE_MEAN:
            extents += [axis.size * axis.outputs for axis in self.axes]
        cells = max(prod(a.size for a in self.axes), prod(a.outputs for a in self.axes))
        return index_type(max(self.planes * self.channels * cells, self.problem.taps, *extents))


def tap_type(problem: Pooling) -> DType:
    return np.dtype(np.uint8) if problem.taps <= 256 else index_type(problem.taps)


@dataclass(frozen=True)
class Taps(Instance):
    window: int
    stride: int
    dilation: int
    pad: int
    tile: int
    is_backward: bool

    @property
    def step(self) -> int:
        return self.tile // self.stride if self.is_backward else self.tile * self.stride

    @property
    def reads(self) -> int:
        """About how many source cells a tile needs."""
        span = (self.window - 1) * self.dilation + 1
        extra = ceil_div(span, self.stride) - 1 if self.is_backward else span - self.stride
        return self.step + max(extra, 0)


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


class Axis(NamedTuple):
    tiles: Divisor
    inputs: Divisor
    outputs: Divisor
    stride: Divisor
    dilation: Divisor
    window: int
    pad: int
    counted_start: int
    counted_stop: int


class Planes(NamedTuple):
    tiles: int
    block_tiles: int
    channels: int
    channel_packs: Divisor
    axes: list[Axis]


class Plan(NamedTuple):
    file: str
    kernel: str
    template: dict[str, TemplateValue]
    planes: Planes
    shared_bytes: int = 0


def _planes(job: Job, tile: list[int], channel_pack: int, block_tiles: int = THREADS) -> Planes:
    counts = [ceil_div(size, cells) for size, cells in zip(job.targets, tile, strict=True)]
    lifted = job.problem._replace(axes=job.axes)
    axes = []
    for index, (axis, count) in enumerate(zip(job.axes, counts, strict=True)):
        divisors = map(Divisor.of, (count, axis.size, axis.outputs, axis.stride, axis.dilation))
        axes.append(Axis._make([*divisors, axis.window, axis.low, *lifted.counted(index)]))
    packs = job.channels // max(channel_pack, 1)
    return Planes(
        job.planes * prod(counts) * packs, block_tiles, job.channels, Divisor.of(packs), axes
    )


def stencil(job: Job, widest: int, rows: int = 1, columns: int = 1) -> Stencil:
    """The smallest tile that has packs of up to `widest`, times `rows` and `columns`."""
    last, is_backward = job.axes[-1], job.is_backward
    cells = 1 if job.channels > 1 else widest
    inputs = gcd(last.size, cells)
    # Either way, a tile covers whole packs of the input and whole strides.
    outputs = lcm(inputs, last.stride) // last.stride * columns
    taps = [
        Taps(
            a.window, a.stride, a.dilation, a.low, n * (a.stride if is_backward else 1), is_backward
        )
        for a, n in zip(job.axes, (1, rows, outputs), strict=True)
    ]
    packs = inputs, gcd(outputs, last.outputs, cells)
    source, target = packs[::-1] if is_backward else packs
    channel_pack = gcd(job.channel_pack, widest) if job.channel_pack else 0
    return Stencil(taps[0], taps[1], taps[2], len(job.problem.axes), channel_pack, source, target)


def _best_stencil(job: Job) -> Stencil | None:
    if job.problem.kind is Kind.ADAPTIVE_MEAN or job.problem.taps > MOST_TAPS:
        return None
    widths = [width for width in (8, 4, 2, 1) if width <= job.widest]
    widest = next((width for width in widths if stencil(job, width).fits), None)
    if widest is None:
        return None
    best, (_, height, width) = stencil(job, widest), job.axes
    # A larger tile has more loads in flight, and shares more of them between its windows.
    shares_rows = height.span > height.stride and not job.has_argmax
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


def _stretch(job: Job, shape: Stencil) -> int:
    """The fewest consecutive tiles that always cover one stretch of the target."""
    counts = [ceil_div(size, cells) for size, cells in zip(job.targets, shape.tile, strict=True)]
    slowest = next((axis for axis, cells in enumerate(shape.tile) if cells > 1), 2)
    return prod(counts[slowest + 1 :])


def tiles_plan(job: Job, shape: Stencil, wants_stage: bool) -> Plan:
    stretch = _stretch(job, shape)
    stage_bytes = THREADS * shape.results * job.dtype.itemsize + PACK_BYTES
    is_aligned = job.widest * job.dtype.itemsize == PACK_BYTES
    is_staged = (
        wants_stage and is_aligned and stretch <= THREADS and stage_bytes <= MOST_STAGE_BYTES
    )
    template: dict[str, TemplateValue] = {
        "Stencil": shape,
        "kBackward": job.is_backward,
        "kStaged": is_staged,
    }
    planes = _planes(job, shape.tile, shape.channel_pack, THREADS - is_staged * (THREADS % stretch))
    return Plan("pooling/tiles.cu", "pool_tiles", template, planes, is_staged * stage_bytes)


def plan(job: Job, device: Device) -> Plan:
    if shape := _best_stencil(job):
        return tiles_plan(job, shape, job.channels == 1 and shape.tile[2] > shape.target_cells)
    template: dict[str, TemplateValue] = {
        "Tap": tap_type(job.problem),
        "kRank": len(job.problem.axes),
        "kChannels": job.channel_pack,
    }
    if job.is_backward:
        cells = 1 if job.channels > 1 else gcd(job.axes[-1].size, job.widest)
        planes = _planes(job, [1, 1, cells], job.channel_pack)
        file, kernel = "pooling/any_window_backward.cu", "pool_any_window_backward"
        return Plan(file, kernel, template | {"kCells": cells}, planes)
    planes = _planes(job, [1, 1, 1], job.channel_pack)
    # Lanes share a window to read neighbouring cells together, or to keep the device busy.
    to_coalesce = 1 if job.channels > 1 else job.axes[-1].stride // 16
    to_fill = 1024 * device.multiprocessors // planes.tiles
    team = ceil_power_of_two(max(min(max(to_coalesce, to_fill), job.problem.taps // 8, 32), 1))
    planes = planes._replace(block_tiles=THREADS // team)
    return Plan("pooling/any_window.cu", "pool_any_window", template | {"kTeam": team}, planes)
