"""How rank attention's work is cut up: pure functions of the problem and the device."""

from typing import NamedTuple

from cupy_kernels._cuda.divisor import ceil_div, ceil_power_of_two, floor_power_of_two
from cupy_kernels._cuda.tiling import Method, Tiling, method_for
from cupy_kernels._problems.rank import RankAttention
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT64, DType, compute_dtype

GROUP_THREADS = 1024
TILE_ROWS = 64
STAGE_BYTES = 128
LARGEST_BATCH = 2048
# A longer sum in one accumulator would lose accuracy.
LONGEST_PIECE = 8192
SHORTEST_PIECE = 256


class Job(NamedTuple):
    problem: RankAttention
    dtype: DType
    device: Device

    @property
    def method(self) -> Method:
        return method_for(self.dtype, self.problem.tf32, self.device)

    def tiling(self, rows: int, cols: int, reserved_bytes: int) -> Tiling:
        """Always four warps, so that any two kernels can share a launch."""
        warp_cols = 64 if rows * cols > 64 * 64 else 32
        warp_rows, stages = rows * cols // (4 * warp_cols), 2 if warp_cols == 64 else 3
        depth = STAGE_BYTES // self.dtype.itemsize
        tiling = Tiling(self.dtype, self.method, rows, cols, depth, warp_rows, warp_cols, stages)
        return tiling.within(self.device.shared_bytes - reserved_bytes)

    def lengths(self, is_backward: bool) -> tuple[int, int]:
        """Of a row of the source and of the result."""
        features, outputs = self.problem.features, self.problem.outputs
        return (outputs, features) if is_backward else (features, outputs)


def min_blocks(tiling: Tiling) -> int:
    """As many to a multiprocessor as leave registers for the sums."""
    if tiling.dtype == FLOAT64:
        return 2
    return 4 if tiling.method == Method.TENSOR and tiling.warp_cols == 32 else 3


def _side(length: int, *, may_be_wide: bool) -> int:
    """A tile's side. A wide one loads the other operand half as often, unless it pads more."""
    is_wide = may_be_wide and (-length % 128 < 64 or length > 512)
    return 128 if is_wide else 64 if length > 32 else 32


class Grouping(NamedTuple):
    """How group.cu deals out the rows."""

    tile_rows: int
    chunk_rows: int
    chunk_tiles: int
    chunks: int

    @property
    def tiles(self) -> int:
        return self.chunks * self.chunk_tiles


def _sizes(job):
    return TILE_ROWS, GROUP_THREADS * (1 if job.problem.ranks <= 8 else 2)


def grouping(job: Job) -> Grouping:
    rows, ranks = job.problem.rows, job.problem.ranks
    tile_rows, chunk_rows = _sizes(job)
    # Each rank, and the rows without pairs, may end in a part of a tile.
    chunk_tiles = ceil_div(min(rows, chunk_rows), tile_rows) + ranks
    return Grouping(tile_rows, chunk_rows, chunk_tiles, ceil_div(rows, chunk_rows))


class TilesPlan(NamedTuple):
    tiling: Tiling
    shared_bytes: int


def plan_tiles(job: Job, is_backward: bool) -> TilesPlan:
    index_bytes = 4 * TILE_ROWS * (1 + min(job.problem.ranks, 32)) + 16
    cols = _side(job.lengths(is_backward)[1], may_be_wide=job.method == Method.TENSOR)
    tiling = job.tiling(TILE_ROWS, cols, index_bytes)
    return TilesPlan(tiling, tiling.ring_bytes(True, is_backward) + index_bytes)


class BatchesPlan(NamedTuple):
    tiling: Tiling
    shared_bytes: int
    blocks: int
    batch_size: int


def plan_batches(job: Job) -> BatchesPlan:
    """Each thread block keeps a batch's products, and together those take at most three times
    the memory of dy, dx and the table. Larger batches have more pairs for each block of weights.
    """
    rows, ranks, features, outputs, _ = job.problem
    slots, wanted = rows * ranks, 3 * job.device.multiprocessors
    tiling = job.tiling(TILE_ROWS, _side(features, may_be_wide=False), 12 * LARGEST_BATCH)
    col_tiles = ceil_div(features, tiling.cols)
    budget = 3 * (rows * (features + outputs) * job.dtype.itemsize + 8 * slots)
    affordable = budget // (tiling.cols * compute_dtype(job.dtype).itemsize)
    size = floor_power_of_two(max(min(affordable, slots * col_tiles) // wanted, 256))
    size = min(size, LARGEST_BATCH, ceil_power_of_two(slots))
    blocks = min(ceil_div(slots, size) * col_tiles, wanted, max(affordable // size, 1))
    return BatchesPlan(tiling, tiling.ring_bytes(True, True) + 12 * size, blocks, size)


class Cutting(NamedTuple):
    blocks: int
    extra: int
    least_length: int


class PiecesPlan(NamedTuple):
    tiling: Tiling
    shared_bytes: int
    cutting: Cutting


def plan_pieces(job: Job) -> PiecesPlan:
    """Enough pieces to fill half of the device, which they share with dx."""
    rows, ranks, features, outputs, _ = job.problem
    slots, index_bytes = rows * ranks, 8 * 1024
    cols = _side(outputs, may_be_wide=False)
    tile_rows = max(_side(features, may_be_wide=job.method != Method.PLAIN), 64)
    tiling = job.tiling(tile_rows, cols, index_bytes)
    tiles = ceil_div(features, tiling.rows) * ceil_div(outputs, tiling.cols)
    wanted = 3 * job.device.multiprocessors // (2 * tiles)
    extra = min(
        max(wanted - ranks**2, wanted // 2, slots // LONGEST_PIECE), slots // SHORTEST_PIECE
    )
    cutting = Cutting(ranks**2, extra, SHORTEST_PIECE)
    return PiecesPlan(tiling, tiling.ring_bytes(False, False) + index_bytes, cutting)
