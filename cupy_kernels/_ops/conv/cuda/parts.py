"""Cutting the depth of an implicit GEMM into parts, and adding up their sums."""

from collections.abc import Callable
from math import prod
from statistics import fmean
from typing import NamedTuple, Protocol

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._ops.conv.cuda import relayout
from cupy_kernels._ops.conv.cuda.roles import Roles
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._types import DType, compute_dtype

# Rounding errors grow along one chain of sums, and tensor cores all round in one direction.
MOST_TERMS = 16384
# Partial sums take at most this many times the bytes of the operands, or else this many bytes.
WORKSPACE_SHARE = 2
SMALL_WORKSPACE = 2**23
# In microseconds, fitted to an H100.
SUMMING_TIME = 3.2
PARTIAL_SUM_TIME = 1.3e-6


class Tiling(Protocol):
    """A tile of either GEMM, and the depth of its stages."""

    @property
    def m(self) -> int: ...
    @property
    def n(self) -> int: ...
    @property
    def k(self) -> int: ...


class Job(NamedTuple):
    """`products` are the rows and the depth of each phase, and `groups` of each are made.

    With `must_sum`, even one part goes through partial sums.
    """

    products: tuple[tuple[int, int], ...]
    cols: int
    groups: int
    dtype: DType
    tf32: bool
    is_for_weights: bool
    left_depth_last: bool
    right_depth_last: bool
    most_parts: int
    must_sum: bool

    @classmethod
    def of(
        cls, work: Roles, tf32: bool, left_depth_last: bool, right_depth_last: bool, must_sum: bool
    ) -> "Job":
        return cls(
            work.products,
            work.cols,
            work.groups,
            work.source.array.dtype,
            tf32,
            work.is_for_weights,
            left_depth_last,
            right_depth_last,
            _most_parts(work),
            must_sum,
        )

    def tiles(self, tiling: Tiling) -> list[int]:
        """Of each phase."""
        across = ceil_div(self.cols, tiling.n) * self.groups
        return [ceil_div(rows, tiling.m) * across for rows, _ in self.products]

    def mean_stages(self, tiling: Tiling, parts: int) -> float:
        """That a part of a tile goes through."""
        stages = [ceil_div(ceil_div(depth, tiling.k), parts) for _, depth in self.products]
        return fmean(stages, self.tiles(tiling))

    def part_counts(self, tiling: Tiling, sm_count: int) -> list[int]:
        """Those that fill the device a whole number of times."""
        depth = max(depth for _, depth in self.products)
        stages, tiles = ceil_div(depth, tiling.k), sum(self.tiles(tiling))
        least = min(ceil_div(depth, MOST_TERMS), self.most_parts)
        first_round = ceil_div(least * tiles, sm_count)
        fills = (sm_count * (first_round + n) // tiles for n in range(8))
        counts = {least, *(min(max(count, least), self.most_parts, stages) for count in fills)}
        return sorted({ceil_div(stages, ceil_div(stages, count)) for count in counts})

    def summing_time(self, parts: int) -> float:
        if parts == 1 and not self.must_sum:
            return 0
        sums = sum(rows for rows, _ in self.products) * self.cols * self.groups
        return SUMMING_TIME + sums * (parts + 1) * PARTIAL_SUM_TIME


def _most_parts(work: Roles) -> int:
    if work.has_gaps:
        return 1
    operands = sum(prod(view.shape) for view in work.views) * work.source.array.itemsize
    part_bytes = prod(work.out.shape) * compute_dtype(work.out.array.dtype).itemsize
    return max(1, int(max(WORKSPACE_SHARE * operands, SMALL_WORKSPACE) // part_bytes))


def run(
    work: Roles,
    job: Job,
    parts: int,
    epilogue: Epilogue,
    multiply: Callable[[Roles, Epilogue], None],
) -> None:
    out = work.out
    if work.has_gaps:
        relayout.fill(epilogue, out)
    if parts == 1 and not job.must_sum:
        multiply(work, epilogue)
        return
    if work.is_for_weights:
        # The rows include the source's added channels.
        out = out.with_channels(work.source.channels)
    partials = relayout.partial_sums(out, parts)
    multiply(work.writing(partials), Epilogue())
    relayout.sum_parts(partials, epilogue, work.out)
