"""Choosing the sm80 GEMM's tile and split-K slices by a cost model."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._blocks.gemm.problem import GemmProblem
from cupy_kernels._blocks.gemm.sm80 import Sm80Config
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT64


class Sm80Tile(NamedTuple):
    """A candidate. Registers limit it to `max_occupancy` blocks on an SM.

    The relative costs are its measured times for one multiply-add.
    """

    m: int
    n: int
    warp_m: int
    warp_n: int
    stages: int
    k_bytes: int
    max_occupancy: int
    relative_cost: float = 1
    wgrad_relative_cost: float = 1


class Sm80Plan(NamedTuple):
    tile: Sm80Tile
    config: Sm80Config
    slices: int

    def occupancy(self, device: Device) -> int:
        """Blocks on an SM."""
        config = self.config
        return device.occupancy(config.threads, config.shared_bytes, self.tile.max_occupancy)


TENSOR_OP_TILES = [
    Sm80Tile(128, 128, 64, 64, 3, 128, 2, 1.0, 1.07),
    Sm80Tile(192, 128, 48, 64, 3, 128, 1, 1.06, 1.1),
    Sm80Tile(96, 128, 48, 64, 3, 128, 2, 1.02, 1.21),
    Sm80Tile(256, 64, 64, 64, 4, 64, 2, 1.24, 1.24),
    Sm80Tile(192, 64, 48, 64, 3, 128, 2, 1.11, 1.24),
    Sm80Tile(128, 64, 64, 32, 3, 128, 3, 1.14, 1.35),
    Sm80Tile(64, 64, 32, 32, 3, 128, 4, 1.33, 1.65),
    Sm80Tile(256, 32, 64, 32, 3, 64, 3, 1.6, 3.2),
    Sm80Tile(128, 32, 32, 32, 3, 128, 3, 1.77, 2.2),
    Sm80Tile(128, 16, 32, 16, 3, 128, 4, 3.1, 4.0),
]
# For 3xTF32 and float64, which take two registers for each element of D.
WIDE_ACCUMULATOR_TILES = [
    Sm80Tile(96, 64, 48, 32, 3, 128, 2, 0.98, 1.0),
    Sm80Tile(64, 64, 32, 32, 3, 128, 3, 1.02, 1.08),
    Sm80Tile(128, 32, 32, 32, 3, 128, 3, 1.06, 1.35),
    Sm80Tile(128, 16, 32, 16, 3, 128, 4, 1.47, 1.66),
]
SIMT_TILES = [
    Sm80Tile(64, 64, 32, 32, 3, 128, 2, 1.0, 1.0),
    Sm80Tile(64, 32, 16, 32, 3, 128, 2, 1.5, 1.5),
]

# Microseconds, fitted to an H100: for one element of D and 128 bytes of K, and for a wave's start.
MMA_TIME = 4e-5
WAVE_TIME = 1.2
# Relative to MathMode.TENSOR_OP in 16 or 32 bits.
MATH_COSTS = {MathMode.SIMT: 15.0, MathMode.TF32X3: 3.3}
FLOAT64_COST = 1.8
# A block's prologue and epilogue cost as much as this many k-tiles.
OVERHEAD_K_TILES = 0.77
# The extra time of a block with no other on its SM to hide its latency.
LONE_BLOCK_PENALTY = 0.17


def _math_mode(problem: GemmProblem, device: Device) -> MathMode:
    """Unlike Accumulators, main_loop.cuh can run float64 on tensor cores."""
    if problem.dtype == FLOAT64 and device.arch >= 80:
        return MathMode.TENSOR_OP
    return math_mode_for(problem.dtype, problem.tf32, device)


def _tiles(problem: GemmProblem, math: MathMode) -> list[Sm80Tile]:
    if math is MathMode.SIMT:
        return SIMT_TILES
    is_wide = math is MathMode.TF32X3 or problem.dtype == FLOAT64
    return WIDE_ACCUMULATOR_TILES if is_wide else TENSOR_OP_TILES


def configs_of(
    problem: GemmProblem, device: Device, tiles: list[Sm80Tile]
) -> Iterator[tuple[Sm80Tile, Sm80Config]]:
    """For those of the tiles that suit the operands' layouts, and fit the card."""
    math, itemsize = _math_mode(problem, device), problem.dtype.itemsize
    for tile in tiles:
        shape = tile.m, tile.n, tile.k_bytes // itemsize, tile.warp_m, tile.warp_n
        config = Sm80Config(problem.dtype, math, *shape, tile.stages).within(device.shared_bytes)
        # The swizzle needs an MN-major tile's rows to be 64 bytes, or a multiple of 128.
        rows = tile.m * (not problem.a_k_major), tile.n * (not problem.b_k_major)
        can_swizzle = all(n * itemsize == 64 or n * itemsize % 128 == 0 for n in rows)
        if can_swizzle and config.shared_bytes <= device.shared_bytes:
            yield tile, config


def time_of(problem: GemmProblem, device: Device, plan: Sm80Plan) -> float:
    """That of the busiest SM."""
    tile, config, slices = plan
    k_tiles = problem.mean_k_tiles(config, slices) * tile.k_bytes / 128
    cost = tile.wgrad_relative_cost if problem.is_wgrad else tile.relative_cost
    math_cost = MATH_COSTS.get(config.math, FLOAT64_COST if problem.dtype == FLOAT64 else 1)
    block_time = tile.m * tile.n * (k_tiles * cost + OVERHEAD_K_TILES) * math_cost * MMA_TIME
    blocks = ceil_div(sum(problem.tile_counts(config)) * slices, device.sm_count)
    occupancy = plan.occupancy(device)
    # Blocks that run alone on their SM: all of them where this card fits only one of a tile that
    # was timed with several, and otherwise a last one that is left over.
    alone = blocks if occupancy == 1 < tile.max_occupancy else blocks % occupancy == 1
    time = (blocks + LONE_BLOCK_PENALTY * alone) * block_time
    return time + ceil_div(blocks, occupancy) * WAVE_TIME + split_k.reduction_time(problem, slices)


@lru_cache(maxsize=1024)
def choose(problem: GemmProblem, device: Device) -> Sm80Plan:
    plans = (
        Sm80Plan(tile, config, slices)
        for tile, config in configs_of(
            problem, device, _tiles(problem, _math_mode(problem, device))
        )
        for slices in split_k.slice_counts(problem, config, device.sm_count)
    )
    return min(plans, key=lambda plan: time_of(problem, device, plan))
