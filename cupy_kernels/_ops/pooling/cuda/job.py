"""One pass of pooling, and the host's side of kernels_cu/pooling/windows.cuh."""

from enum import IntEnum
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.window import WindowAxis, in_three_axes
from cupy_kernels._ops.pooling.problem import Kind, Pooling
from cupy_kernels._types import DType

THREADS = 128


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
        return in_three_axes(self.problem.axes)

    def tile_counts(self, tile: list[int]) -> list[int]:
        """How many tiles cover each axis of the array that is written."""
        sizes = [axis.size if self.is_backward else axis.outputs for axis in self.axes]
        return list(map(ceil_div, sizes, tile))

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
        ranges = ((axis, problem.counted(axis)) for axis in problem.axes)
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


def planes_of(job: Job, tile: list[int], channel_pack: int, block_tiles: int = THREADS) -> Planes:
    counts = job.tile_counts(tile)
    axes = []
    for axis, count in zip(job.axes, counts, strict=True):
        divisors = map(Divisor.of, (count, axis.size, axis.outputs, axis.stride, axis.dilation))
        axes.append(Axis._make([*divisors, axis.window, axis.low, *job.problem.counted(axis)]))
    packs = job.channels // max(channel_pack, 1)
    return Planes(
        job.planes * prod(counts) * packs, block_tiles, job.channels, Divisor.of(packs), axes
    )
