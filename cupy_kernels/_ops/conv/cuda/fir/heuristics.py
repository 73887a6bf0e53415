"""Choosing the FIR kernel's tile axes, tiling and split-K, by an estimate of its cycles."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations, product
from math import lcm, prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div, evened
from cupy_kernels._blocks.window import Window, WindowAxis
from cupy_kernels._ops.conv.cuda.fir import tiling as tilings
from cupy_kernels._ops.conv.cuda.fir.polyphase import ConvPass, FirAxis, Mode, decomposed
from cupy_kernels._ops.conv.cuda.fir.tiling import THREADS, Extents, Tiling, TilingProblem
from cupy_kernels._runtime.device import RESERVED_SHARED_BYTES, Device
from cupy_kernels._types import Shape

# Blocks on an SM, which leaves a thread 128 registers.
OCCUPANCY = 4
SECTOR_BYTES = 32
MAX_WORKSPACE_BYTES = 2**26
# In cycles of an SM: what every block and every stage takes, and split-K's reduction.
BLOCK_CYCLES = 300
STAGE_CYCLES = 200
REDUCTION_CYCLES = 10_000
WORKSPACE_BYTES_PER_CYCLE = 600


class FirProblem(NamedTuple):
    """Three axes. There are `planes` results, and each sums over `summed_planes` signals.

    The strides are in bytes, and `itemsize` is that of the values in shared memory.
    """

    kind: ConvPass
    axes: Window
    signal_strides: Shape
    result_strides: Shape
    planes: int
    summed_planes: int
    result_size: int
    itemsize: int
    in_order: bool


class FirPlan(NamedTuple):
    """`order` says which of the problem's axes are the depth, the rows and the columns."""

    order: tuple[int, ...]
    axes: tuple[FirAxis, ...]
    tiling: Tiling
    slices: int = 1

    @property
    def grid_modes(self) -> list[tuple[int, Mode]]:
        """Each with its axis."""
        tiles = 1, *self.tiling.tile
        modes = (
            (*axis.phases, axis.results.tiled(n)) for axis, n in zip(self.axes, tiles, strict=True)
        )
        return [(a, mode) for a, several in enumerate(modes) for mode in several]

    @property
    def stage_modes(self) -> list[tuple[int, Mode]]:
        """From the fastest on, in the taps' row-major order."""
        stages = 1, *self.tiling.stage
        modes = [
            (*axis.summed, axis.taps.tiled(n)) for axis, n in zip(self.axes, stages, strict=True)
        ]
        return [(a, mode) for a in (2, 1, 0) for mode in modes[a]]


def _access_cycles(extents: Extents, steps: list[int], rows_are_fast: bool) -> float:
    """For a tile whose elements are `steps` bytes apart. Gaps waste parts of sectors."""
    fast = 0 if rows_are_fast else 1
    moved = min(max(abs(steps[fast]), SECTOR_BYTES / extents[fast]), SECTOR_BYTES)
    instructions = tilings.tile_copy(extents, rows_are_fast).instructions
    return instructions + ceil_div(prod(extents), THREADS) * 3 * moved


def _cycles(problem: FirProblem, plan: FirPlan) -> tuple[float, float]:
    """Of one stage, and of the rest of a block."""
    tiling, axes = plan.tiling, list(zip(plan.order, plan.axes, strict=True))[1:]
    pack, rows_are_fast = tiling.problem.pack, tiling.problem.rows_are_fast
    taps = min(tiling.taps_per_split, tiling.stage.cols)
    packs, chunks = ceil_div(taps, pack), ceil_div(taps, tilings.CHUNK_PACKS * pack)
    # A pack of results takes as long for each tap, whatever its type.
    row = 4 * taps * tiling.run_packs + 6 * (chunks * tiling.run_packs + 2 * packs) + 12 * chunks
    steps = [problem.signal_strides[a] * axis.signal_step for a, axis in axes]
    loads = sum(_access_cycles(tile, steps, rows_are_fast) for tile in (tiling.halo, tiling.stage))
    steps = [problem.result_strides[a] * axis.results.result for a, axis in axes]
    sums = 3 * (prod(tiling.splits) - 1) * ceil_div(prod(tiling.tile), THREADS)
    return (
        STAGE_CYCLES + loads + ceil_div(tiling.stage.rows, tiling.splits.rows) * row,
        BLOCK_CYCLES + sums + _access_cycles(tiling.tile, steps, rows_are_fast),
    )


def _timed(problem: FirProblem, plan: FirPlan, sm_count: int) -> Iterator[tuple[float, FirPlan]]:
    """The plan without split-K, and with as many slices as fill whole waves."""
    tiles = problem.planes * prod(mode.extent for _, mode in plan.grid_modes)
    stages = problem.summed_planes * prod(mode.extent for _, mode in plan.stage_modes)
    stage_cycles, block_cycles = _cycles(problem, plan)
    slice_bytes = problem.result_size * problem.itemsize
    most = 1 if problem.in_order else min(stages, MAX_WORKSPACE_BYTES // slice_bytes)
    for slices in {max(1, min(most, n * OCCUPANCY * sm_count // tiles)) for n in (0, 1, 2, 4)}:
        own_stages, slices = ceil_div(stages, slices), evened(stages, slices)
        # Fewer than three blocks on an SM cannot hide their latencies.
        rounds = max(ceil_div(tiles * slices, sm_count), 3)
        cycles = rounds * (block_cycles + own_stages * stage_cycles)
        if slices > 1:
            cycles += REDUCTION_CYCLES + slices * slice_bytes / WORKSPACE_BYTES_PER_CYCLE
        yield cycles, plan._replace(slices=slices)


def _by_taps_options(axis: WindowAxis) -> list[bool]:
    """Phases that are further apart than the cells hold one of them at most."""
    step = lcm(axis.stride, axis.dilation)
    return [False] if step == 1 else [False, True] if step < axis.size else [True]


def _arrangements(problem: FirProblem) -> Iterator[tuple[tuple[int, ...], tuple[FirAxis, ...]]]:
    """Orders of the axes, and how each is decomposed."""
    is_long = [max(axis.size, axis.window, axis.outputs) > 1 for axis in problem.axes]
    for order in permutations(range(3)):
        lengths = [is_long[a] for a in order]
        filtered = [a for a in order if problem.axes[a].window > 1]
        if lengths != sorted(lengths) or (problem.in_order and filtered != sorted(filtered)):
            continue
        depth, *tiled = (problem.axes[a] for a in order)
        for by_taps in product([True], *map(_by_taps_options, tiled)):
            pairs = zip((depth, *tiled), by_taps, strict=True)
            yield order, tuple(decomposed(axis, problem.kind, flag) for axis, flag in pairs)


def _plans(problem: FirProblem, capacity: int) -> Iterator[FirPlan]:
    for order, axes in _arrangements(problem):
        _, rows, cols = axes
        row_step, col_step = (
            abs(problem.signal_strides[order[a]] * axes[a].signal_step) for a in (1, 2)
        )
        tiling_problem = TilingProblem(
            Extents(rows.results.extent, cols.results.extent),
            Extents(rows.taps.extent, cols.taps.extent),
            problem.itemsize,
            capacity,
            rows_are_fast=0 < row_step < col_step,
            in_order=problem.in_order,
        )
        yield from (FirPlan(order, axes, tiling) for tiling in tilings.candidates(tiling_problem))


@lru_cache(maxsize=256)
def choose(problem: FirProblem, device: Device) -> FirPlan:
    shared_bytes = device.sm_shared_bytes // OCCUPANCY - RESERVED_SHARED_BYTES
    plans = _plans(problem, shared_bytes // problem.itemsize)
    timed = (option for plan in plans for option in _timed(problem, plan, device.sm_count))
    return min(timed, key=lambda option: option[0])[1]
