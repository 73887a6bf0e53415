"""Choosing an implicit GEMM's tile, and the parts of its depth, by a model of time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._blocks.gemm.sm80 import Sm80Config
from cupy_kernels._ops.conv.cuda.parts import Job
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT64, compute_dtype


class Tile(NamedTuple):
    """The registers allow `blocks` on an SM. The paces are its measured times for a product."""

    rows: int
    cols: int
    warp_rows: int
    warp_cols: int
    stages: int
    stage_bytes: int
    blocks: int
    pace: float
    weights_pace: float


class Plan(NamedTuple):
    tile: Tile
    tiling: Sm80Config
    parts: int

    def occupancy(self, device: Device) -> int:
        return device.occupancy(self.tiling.threads, shared_bytes(self.tiling), self.tile.blocks)


ONE_SUM = [
    Tile(128, 128, 64, 64, 3, 128, 2, 1.0, 1.07),
    Tile(192, 128, 48, 64, 3, 128, 1, 1.06, 1.1),
    Tile(96, 128, 48, 64, 3, 128, 2, 1.02, 1.21),
    Tile(256, 64, 64, 64, 4, 64, 2, 1.24, 1.24),
    Tile(192, 64, 48, 64, 3, 128, 2, 1.11, 1.24),
    Tile(128, 64, 64, 32, 3, 128, 3, 1.14, 1.35),
    Tile(64, 64, 32, 32, 3, 128, 4, 1.33, 1.65),
    Tile(256, 32, 64, 32, 3, 64, 3, 1.6, 3.2),
    Tile(128, 32, 32, 32, 3, 128, 3, 1.77, 2.2),
    Tile(128, 16, 32, 16, 3, 128, 4, 3.1, 4.0),
]
# Split float32 keeps two sums for each result, and a float64 one takes two registers.
TWO_SUMS = [
    Tile(96, 64, 48, 32, 3, 128, 2, 0.98, 1.0),
    Tile(64, 64, 32, 32, 3, 128, 3, 1.02, 1.08),
    Tile(128, 32, 32, 32, 3, 128, 3, 1.06, 1.35),
    Tile(128, 16, 32, 16, 3, 128, 4, 1.47, 1.66),
]
PLAIN = [Tile(64, 64, 32, 32, 3, 128, 2, 1.0, 1.0), Tile(64, 32, 16, 32, 3, 128, 2, 1.5, 1.5)]

# In microseconds, fitted to an H100. The first is for one result and 128 bytes of depth.
PRODUCT_TIME = 4e-5
WAVE_TIME = 1.2
SLOWNESS = {MathMode.SIMT: 15.0, MathMode.TF32X3: 3.3}
FLOAT64_SLOWNESS = 1.8
# What a block's start and end cost, and what it loses with no other block to hide its waits.
END_STAGES = 0.77
LONE_BLOCK = 0.17


def shared_bytes(tiling: Sm80Config) -> int:
    """The ring, or else the Epilogue that follows it."""
    sums = max(tiling.m * (tiling.n + 8), tiling.n * (tiling.m + 4))
    return max(tiling.pipeline_bytes, sums * compute_dtype(tiling.dtype).itemsize + 8 * tiling.m)


def _method(job: Job, device: Device) -> MathMode:
    if job.dtype == FLOAT64 and device.arch >= 80:
        return MathMode.TENSOR_OP
    return math_mode_for(job.dtype, job.tf32, device)


def _tilings(job: Job, device: Device) -> Iterator[tuple[Tile, Sm80Config]]:
    method, itemsize = _method(job, device), job.dtype.itemsize
    is_heavy = method is MathMode.TF32X3 or job.dtype == FLOAT64
    for tile in PLAIN if method is MathMode.SIMT else TWO_SUMS if is_heavy else ONE_SUM:
        depth = tile.stage_bytes // itemsize
        tiling = Sm80Config(job.dtype, method, *tile[:2], depth, *tile[2:5]).within(
            device.shared_bytes
        )
        # A panel's rows are one half of 128 bytes, or whole ones.
        lines = tile.rows * (not job.left_depth_last), tile.cols * (not job.right_depth_last)
        has_panels = all(n * itemsize == 64 or n * itemsize % 128 == 0 for n in lines)
        if has_panels and shared_bytes(tiling) <= device.shared_bytes:
            yield tile, tiling


def _time(job: Job, device: Device, plan: Plan) -> float:
    """That of the busiest multiprocessor."""
    tile, tiling, parts = plan
    length = job.mean_stages(tiling, parts) * tile.stage_bytes / 128
    pace = tile.weights_pace if job.is_for_weights else tile.pace
    slowness = SLOWNESS.get(tiling.math, FLOAT64_SLOWNESS if job.dtype == FLOAT64 else 1)
    block_time = tile.rows * tile.cols * (length * pace + END_STAGES) * slowness * PRODUCT_TIME
    blocks = ceil_div(sum(job.tiles(tiling)) * parts, device.sm_count)
    occupancy = plan.occupancy(device)
    # Blocks that run alone on their SM: all of them where this card fits only one of a tile that
    # was timed with several, and otherwise a last one that is left over.
    alone = blocks if occupancy == 1 < tile.blocks else blocks % occupancy == 1
    time = (blocks + LONE_BLOCK * alone) * block_time
    return time + ceil_div(blocks, occupancy) * WAVE_TIME + job.summing_time(parts)


@lru_cache(maxsize=1024)
def plan(job: Job, device: Device) -> Plan:
    plans = (
        Plan(tile, tiling, parts)
        for tile, tiling in _tilings(job, device)
        for parts in job.part_counts(tiling, device.sm_count)
    )
    return min(plans, key=lambda plan: _time(job, device, plan))
