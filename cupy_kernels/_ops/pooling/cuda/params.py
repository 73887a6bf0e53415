"""One pass of pooling, and the host's side of kernels_cu/pooling/params.cuh."""

from enum import IntEnum
from math import gcd, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.window import WindowAxis, in_three_axes
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import UINT8, DType

THREADS = 128


class PoolMode(IntEnum):
    MAX = 0
    ARGMAX = 1
    MEAN = 2
    EVEN_MEAN = 3
    ADAPTIVE_MEAN = 4


class PoolPass(NamedTuple):
    """`channels` is 1 in C order. `max_width` is the widest pack that the alignment allows."""

    problem: Pooling
    planes: int
    channels: int
    dtype: DType
    max_width: int
    has_argmax: bool
    is_backward: bool

    @property
    def axes(self) -> tuple[WindowAxis, ...]:
        return in_three_axes(self.problem.axes)

    def tile_counts(self, tile: list[int]) -> list[int]:
        """How many tiles cover each axis of the array that is written."""
        sizes = [axis.size if self.is_backward else axis.outputs for axis in self.axes]
        return list(map(ceil_div, sizes, tile))

    @property
    def channel_pack(self) -> int:
        return gcd(self.channels, self.max_width) if self.channels > 1 else 0

    @property
    def pool(self) -> PoolMode:
        problem = self.problem
        if problem.kind is Kind.MAX:
            return PoolMode.ARGMAX if self.has_argmax else PoolMode.MAX
        if problem.kind is Kind.ADAPTIVE_MEAN:
            return PoolMode.ADAPTIVE_MEAN
        ranges = ((axis, problem.counted(axis)) for axis in problem.axes)
        is_even = all(low <= -a.low and a.size + a.overhang <= high for a, (low, high) in ranges)
        return PoolMode.EVEN_MEAN if is_even else PoolMode.MEAN

    @property
    def index_type(self) -> DType:
        extents = [a.low + a.size + a.high + a.span + a.stride for a in self.axes]
        if self.problem.kind is Kind.ADAPTIVE_MEAN:
            extents += [axis.size * axis.outputs for axis in self.axes]
        cells = max(prod(a.size for a in self.axes), prod(a.outputs for a in self.axes))
        return index_type(max(self.planes * self.channels * cells, self.problem.taps, *extents))


def tap_type(problem: Pooling) -> DType:
    return UINT8 if problem.taps <= 256 else index_type(problem.taps)


class PoolAxis(NamedTuple):
    tiles: Divisor
    inputs: Divisor
    outputs: Divisor
    stride: Divisor
    dilation: Divisor
    window: int
    pad: int
    counted_start: int
    counted_stop: int


class PoolParams(NamedTuple):
    tiles: int
    block_tiles: int
    channels: int
    channel_packs: Divisor
    axes: list[PoolAxis]


def params_of(
    work: PoolPass, tile: list[int], channel_pack: int, block_tiles: int = THREADS
) -> PoolParams:
    counts = work.tile_counts(tile)
    axes = []
    for axis, count in zip(work.axes, counts, strict=True):
        divisors = map(Divisor.of, (count, axis.size, axis.outputs, axis.stride, axis.dilation))
        axes.append(PoolAxis._make([*divisors, axis.window, axis.low, *work.problem.counted(axis)]))
    packs = work.channels // max(channel_pack, 1)
    return PoolParams(
        work.planes * prod(counts) * packs, block_tiles, work.channels, Divisor.of(packs), axes
    )
