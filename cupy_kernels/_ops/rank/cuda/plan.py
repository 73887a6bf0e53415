"""How rank attention's work is cut up: pure functions of the problem and the device."""

from math import isqrt
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, ceil_power_of_two
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._blocks.gemm.sm80 import Sm80Config
from cupy_kernels._ops.rank.problem import RankAttention
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT64, DType, compute_dtype

GROUP_THREADS = 1024
TILE_ROWS = 64
STAGE_BYTES = 128
# Of the rows that are in use at one time, so that they stay in L2.
BAND_BYTES = 24 * 2**20
LARGEST_BATCH = 2048
SHORTEST_PIECE = 256
# A longer sum in one accumulator would lose accuracy.
LONGEST_PIECE = 8192


class Products(NamedTuple):
    """A kernel's tiles, its shared memory, and how many of its blocks a multiprocessor holds."""

    tiling: Sm80Config
    shared_bytes: int
    min_blocks: int


class Job(NamedTuple):
    problem: RankAttention
    dtype: DType
    device: Device

    @property
    def method(self) -> MathMode:
        return math_mode_for(self.dtype, self.problem.tf32, self.device)

    def lengths(self, is_backward: bool) -> tuple[int, int]:
        """Of a row of the source and of the result."""
        features, outputs = self.problem.features, self.problem.outputs
        return (outputs, features) if is_backward else (features, outputs)

    def products(
        self, rows: int, cols: int, stages: int, blocks: int, index_bytes: int
    ) -> Products:
        """Always with four warps, so that any two kernels can share a launch."""
        warp_cols = 64 if rows * cols > 64 * 64 else 32
        warp_rows, depth = rows * cols // (4 * warp_cols), STAGE_BYTES // self.dtype.itemsize
        tiling = Sm80Config(
            self.dtype, self.method, rows, cols, depth, warp_rows, warp_cols, stages
        )
        tiling = tiling.within(self.device.shared_bytes - index_bytes)
        shared_bytes, most = (
            tiling.pipeline_bytes + index_bytes,
            2 if self.dtype == FLOAT64 else blocks,
        )
        occupancy = self.device.occupancy(tiling.threads, shared_bytes, most)
        return Products(tiling, shared_bytes, occupancy)


def _side(length: int, *, may_be_wide: bool) -> int:
    """A tile's side. A wide one loads the other operand half as often, unless it pads more."""
    is_wide = may_be_wide and (-length % 128 < 64 or length > 512)
    return 128 if is_wide else 64 if length > 32 else 32


class Grouping(NamedTuple):
    """How group.cu deals out the rows."""

    chunk_rows: int
    chunk_tiles: int
    chunks: int

    @property
    def tiles(self) -> int:
        return self.chunks * self.chunk_tiles


def grouping(job: Job) -> Grouping:
    """A larger chunk fills its tiles better, but takes longer to sort."""
    rows, ranks = job.problem.rows, job.problem.ranks
    is_quick = job.method == MathMode.TENSOR_OP and rows <= GROUP_THREADS * job.device.sm_count
    chunk_rows = GROUP_THREADS * (1 if is_quick and ranks <= 8 else 2)
    # Each rank, and the rows without pairs, may end in a part of a tile.
    chunk_tiles = ceil_div(min(rows, chunk_rows), TILE_ROWS) + min(rows, ranks)
    return Grouping(chunk_rows, chunk_tiles, ceil_div(rows, chunk_rows))


class TileSchedule(NamedTuple):
    col_tiles: Divisor
    band_tiles: Divisor
    band_chunks: int
    chunk_tiles: int
    chunks: int


def plan_tiles(job: Job, is_backward: bool) -> tuple[Products, TileSchedule]:
    """Wide tiles for dx have fewer stages and registers, to fit beside the pieces of dparam."""
    depth, cols = job.lengths(is_backward)
    may_be_wide = job.method != MathMode.SIMT and (job.dtype.itemsize == 2 or not is_backward)
    side = _side(cols, may_be_wide=may_be_wide)
    if side == 128:
        stages, blocks = (2, 3) if is_backward else (3, 2)
    else:
        stages, blocks = 3, 4 if job.method == MathMode.TENSOR_OP else 3
    index_bytes = 4 * TILE_ROWS * (1 + min(job.problem.ranks, 32)) + 16
    chunk_rows, chunk_tiles, chunks = grouping(job)
    band = min(chunks, max(1, BAND_BYTES // (chunk_rows * (depth + cols) * job.dtype.itemsize)))
    divisors = Divisor.of(ceil_div(cols, side)), Divisor.of(band * chunk_tiles)
    schedule = TileSchedule(*divisors, band, chunk_tiles, chunks)
    return job.products(TILE_ROWS, side, stages, blocks, index_bytes), schedule


def plan_batches(job: Job) -> tuple[Products, int, int]:
    """Also the number of thread blocks, and the size of a batch.

    Each thread block keeps a batch's products, and together those take at most three times the
    memory of dy, dx and the table. A small batch stays in L2, but a large one has more pairs for
    each block of weights, and leaves fewer carries.
    """
    rows, ranks, features, outputs, _ = job.problem
    slots = rows * ranks
    side = _side(features, may_be_wide=False)
    budget = 3 * (rows * (features + outputs) * job.dtype.itemsize + 8 * slots)
    affordable = budget // (side * compute_dtype(job.dtype).itemsize)
    size = min(max(256, 16 * ranks**2, isqrt(slots) // 2), slots, LARGEST_BATCH)
    size = ceil_power_of_two(size)
    products = job.products(TILE_ROWS, side, 3, 3, 12 * size)
    wanted = products.min_blocks * job.device.sm_count
    blocks = min(
        ceil_div(slots, size) * ceil_div(features, side), wanted, max(affordable // size, 1)
    )
    return products, blocks, size


class Cutting(NamedTuple):
    blocks: int
    extra: int
    least_length: int


def plan_pieces(job: Job) -> tuple[Products, Cutting]:
    """Too few pieces to fill the device, since they share it with dx."""
    rows, ranks, features, outputs, _ = job.problem
    down = max(_side(features, may_be_wide=job.method != MathMode.SIMT), 64)
    across = _side(outputs, may_be_wide=False)
    tiles = ceil_div(features, down) * ceil_div(outputs, across)
    wanted = (3 if job.dtype.itemsize == 2 else 4) * job.device.sm_count // (2 * tiles)
    extra = max(wanted - ranks**2, wanted // 2, rows * ranks // LONGEST_PIECE)
    cutting = Cutting(ranks**2, min(extra, rows * ranks // SHORTEST_PIECE), SHORTEST_PIECE)
    stages = 2 if down * across > 64 * 64 else 3
    return job.products(down, across, stages, 3, 8 * 1024), cutting
