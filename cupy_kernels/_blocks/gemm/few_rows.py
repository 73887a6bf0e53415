"""Plans of the sm80 GEMM for up to 64 rows, which are bound by memory or by latency.

The tile just covers the rows, and split-K keeps enough loads of B in flight.
"""

from functools import lru_cache

from cupy_kernels._blocks.divisor import ceil_div, ceil_power_of_two, evened, floor_power_of_two
from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._blocks.gemm.problem import GemmProblem
from cupy_kernels._blocks.gemm.sm80 import Sm80Config
from cupy_kernels._blocks.gemm.sm80_heuristics import Sm80Plan, Sm80Tile, configs_of
from cupy_kernels._blocks.gemm.split_k import MAX_SLICE_K
from cupy_kernels._runtime.device import Device

MAX_ROWS = 64
# From the smallest on. The first two are for batches of small matrices.
TILES = [
    Sm80Tile(32, 32, 16, 16, 2, 64, 8),
    Sm80Tile(32, 32, 16, 16, 2, 128, 8),
    Sm80Tile(16, 64, 16, 16, 4, 128, 4),
    Sm80Tile(32, 64, 32, 16, 4, 128, 4),
    Sm80Tile(64, 64, 32, 32, 4, 128, 3),
]
# A cluster of so many blocks adds up its slices on chip, which saves the reduction's launch.
CLUSTER_SLICES = 2, 4, 8
BLOCKS_PER_SM = 2
# In a slice. More than the most are worth a workspace, if that gives more slices than a cluster.
MIN_K_TILES, MAX_CLUSTER_K_TILES = 2, 16


def _covers(config: Sm80Config, m: int, n: int, k: int) -> bool:
    is_small = config.n < MAX_ROWS
    return m <= config.m and (not is_small or (n <= config.n and k <= config.k * config.stages))


def _slices(problem: GemmProblem, config: Sm80Config, device: Device) -> int:
    ((_, k),) = problem.subproblems
    k_tiles, fewest = ceil_div(k, config.k), min(ceil_div(k, MAX_SLICE_K), problem.max_slices)
    filling = BLOCKS_PER_SM * device.sm_count // sum(problem.tile_counts(config))
    slices = max(min(filling, k_tiles // MIN_K_TILES, problem.max_slices), fewest)
    most = CLUSTER_SLICES[-1]
    if device.has_clusters and (slices <= most or k_tiles <= most * MAX_CLUSTER_K_TILES):
        return min(max(floor_power_of_two(slices), ceil_power_of_two(fewest)), most)
    return evened(k_tiles, slices)


@lru_cache(maxsize=1024)
def choose(problem: GemmProblem, device: Device) -> Sm80Plan | None:
    """None if there are more rows, or no tensor cores."""
    ((m, k),) = problem.subproblems
    for tile, config in configs_of(problem, device, TILES):
        if config.math is not MathMode.SIMT and _covers(config, m, problem.n, k):
            return Sm80Plan(tile, config, _slices(problem, config, device))
    return None
