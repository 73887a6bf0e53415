"""The host's side of kernels_cu/common/gemm/sm90/, and the choice of a tile by a model of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._ops.conv.cuda.parts import Job
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._runtime.tensor_maps import ROW_BYTES
from cupy_kernels._types import DType

MOST_STAGES = 8
# The most that a TeamEpilogue takes, and the ring's barriers.
EPILOGUE_BYTES = 64 * 40 * 4 + 128 * 8
BARRIER_BYTES = 2 * MOST_STAGES * 8
# A team's thread has this many registers for sums and operands, by the number of teams.
REGISTERS = {2: 176, 3: 128}


@dataclass(frozen=True)
class RingTiling(Instance):
    dtype: DType
    math: MathMode
    m: int
    n: int
    teams: int
    stages: int

    @property
    def threads(self) -> int:
        return 128 * (1 + self.teams)

    @property
    def k(self) -> int:
        return int(ROW_BYTES // self.dtype.itemsize)

    @property
    def stage_bytes(self) -> int:
        return (self.m + self.n * (2 if self.math is MathMode.TF32X3 else 1)) * ROW_BYTES

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + BARRIER_BYTES + self.teams * EPILOGUE_BYTES


class Tile(NamedTuple):
    rows: int
    cols: int
    teams: int


class Plan(NamedTuple):
    tiling: RingTiling
    parts: int


TILES = [
    Tile(128, 256, 2),
    Tile(256, 128, 2),
    Tile(192, 128, 3),
    Tile(128, 128, 2),
    Tile(384, 64, 3),
    Tile(256, 64, 2),
    Tile(192, 64, 3),
    Tile(128, 64, 2),
    Tile(384, 32, 3),
]

# In microseconds, fitted to an H100: for a result and a stage, and for a result's way out.
PRODUCT_TIME = 1.7e-5
ENDING_TIME = 4.2e-5
# For a line of a stage to be copied, and for a row to be split, which three teams hide better.
LINE_TIME = 3.2e-4
SPLITTING_TIMES = {2: 1.6e-3, 3: 1.0e-3}


def _registers(job: Job, method: MathMode, tile: Tile) -> int:
    strips = tile.rows // 64 // tile.teams
    sums = strips * tile.cols // 2
    if method is MathMode.TF32X3:
        return sums + tile.cols // 2 + 32
    return sums + 16 * strips * (job.dtype.itemsize == 4 and not job.left_depth_last)


def tilings(job: Job, device: Device) -> Iterator[RingTiling]:
    method = math_mode_for(job.dtype, job.tf32, device)
    for tile in TILES:
        empty = RingTiling(job.dtype, method, *tile, stages=0)
        stages = min((device.shared_bytes - empty.shared_bytes) // empty.stage_bytes, MOST_STAGES)
        # A narrow tile waits for its left operand, unless each row has three products.
        is_wide = tile.cols >= 64 or method is MathMode.TF32X3
        if is_wide and _registers(job, method, tile) <= REGISTERS[tile.teams]:
            yield RingTiling(job.dtype, method, *tile, stages)


def _time(job: Job, device: Device, plan: Plan) -> float:
    """That of the busiest multiprocessor."""
    tiling, parts = plan
    results = tiling.m * tiling.n
    if tiling.math is MathMode.TF32X3:
        stage_time = 3 * results * PRODUCT_TIME + tiling.m * SPLITTING_TIMES[tiling.teams]
    else:
        stage_time = results * PRODUCT_TIME + (tiling.m + tiling.n) * LINE_TIME
    tile_time = job.mean_stages(tiling, parts) * stage_time + results * ENDING_TIME
    rounds = ceil_div(sum(job.tiles(tiling)) * parts, device.sm_count)
    return rounds * tile_time + job.summing_time(parts)


@lru_cache(maxsize=1024)
def plan(job: Job, device: Device) -> Plan:
    plans = (
        Plan(tiling, parts)
        for tiling in tilings(job, device)
        for parts in job.part_counts(tiling, device.sm_count)
    )
    return min(plans, key=lambda plan: _time(job, device, plan))
