"""The host's side of kernels_cu/conv/fir/params.cuh."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.boundary.cuda import Boundary
from cupy_kernels._blocks.boundary.problem import Extension
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._ops.conv.cuda.fir.heuristics import FirPlan
from cupy_kernels._ops.conv.cuda.fir.polyphase import Mode
from cupy_kernels._ops.conv.cuda.fir.tiling import Extents, tile_copy
from cupy_kernels._types import Array, DType, Shape

MAX_MODES = 16
OFFSET_AXIS = 3


class Operand(NamedTuple):
    """An array's three filtered axes. Strides count elements."""

    array: Array
    sizes: Shape
    strides: Shape


class FirMode(NamedTuple):
    extent: Divisor
    axis: int
    steps: Shape

    @classmethod
    def of(cls, axis: int, mode: Mode, bias_step: int = 0) -> "FirMode":
        return cls(Divisor.of(mode.extent), axis, (*mode[1:], bias_step))


class ThreadLayout(NamedTuple):
    fast_threads: Divisor
    rows_are_fast: int

    @classmethod
    def of(cls, threads: Extents, rows_are_fast: bool) -> "ThreadLayout":
        return cls(Divisor.of(threads.rows if rows_are_fast else threads.cols), rows_are_fast)


class FirTile(NamedTuple):
    start: Shape
    sizes: Shape
    strides: Shape
    steps: Shape
    threads: ThreadLayout
    line_threads: Divisor
    lines_at_once: int
    line_axis: int
    extents: Shape
    pitch: int


class FirParams(NamedTuple):
    modes: list[FirMode]
    grid_modes: int
    mode_count: int
    stages: int
    stages_per_slice: int
    slices: Divisor
    slice_stride: int
    tiles: list[FirTile]
    filter_steps: list[Divisor]
    boundaries: list[Boundary]
    runs: Divisor
    run_layout: ThreadLayout
    col_splits: Divisor
    row_splits: int
    taps_per_split: int
    skips_padding: int

    @property
    def blocks(self) -> int:
        return self.slices.value * prod(m.extent.value for m in self.modes[: self.grid_modes])

    @property
    def index_type(self) -> DType:
        """It holds every position, those past the ends too, and every offset of a real one."""
        largest = [self.blocks, self.stages, self.slices.value * self.slice_stride]
        for operand, tile in enumerate(self.tiles):
            moves = [0] * (OFFSET_AXIS + 1)
            for mode in self.modes:
                moves[mode.axis] += (mode.extent.value - 1) * abs(mode.steps[operand])
            for a, size in enumerate(tile.sizes):
                reach = abs(tile.start[a]) + moves[a] + tile.extents[a] * abs(tile.steps[a])
                largest += reach, 2 * size
                moves[OFFSET_AXIS] += size * abs(tile.strides[a])
            largest.append(moves[OFFSET_AXIS])
        return index_type(max(largest))


def _tiles(plan: FirPlan, operands: list[Operand]) -> list[FirTile]:
    tiling, rows_are_fast, tiles = plan.tiling, plan.tiling.problem.rows_are_fast, []
    all_steps = [
        (axis.signal_step, axis.taps.filter or 1, axis.results.result) for axis in plan.axes
    ]
    for n, extents in enumerate([tiling.halo, tiling.stage, tiling.tile]):
        sizes, strides = (tuple(values[a] for a in plan.order) for values in operands[n][1:])
        start, steps = tuple(a.starts[n] for a in plan.axes), tuple(s[n] for s in all_steps)
        threads, axis, _ = tile_copy(extents, rows_are_fast)
        layout = ThreadLayout.of(threads, rows_are_fast)
        copy = layout, Divisor.of(threads[axis]), threads[1 - axis], 1 + axis
        tiles.append(FirTile(start, sizes, strides, steps, *copy, (1, *extents), tiling.pitches[n]))
    return tiles


def params_of(
    plan: FirPlan,
    operands: list[Operand],
    planes: list[FirMode],
    summed_planes: list[FirMode],
    extension: Extension,
    slice_stride: int,
    skips_padding: bool,
) -> FirParams:
    tiling, tiles = plan.tiling, _tiles(plan, operands)
    grid, stage = (
        [
            mode
            for mode in (*(FirMode.of(*pair) for pair in pairs), *others)
            if mode.extent.value > 1
        ]
        for pairs, others in [(plan.grid_modes, planes), (plan.stage_modes, summed_planes)]
    )
    # Blocks that run together read neighbouring parts of the signal, and share them in L2.
    grid.sort(key=lambda mode: abs(mode.steps[0] * (*tiles[0].strides, 1)[mode.axis]))
    modes, stages = grid + stage, prod(mode.extent.value for mode in stage)
    return FirParams(
        modes + [FirMode.of(0, Mode())] * (MAX_MODES - len(modes)),
        len(grid),
        len(modes),
        stages,
        ceil_div(stages, plan.slices),
        Divisor.of(plan.slices),
        slice_stride,
        tiles,
        list(map(Divisor.of, tiles[1].steps)),
        [Boundary.of(extension, size) for size in tiles[0].sizes],
        Divisor.of(tiling.runs),
        ThreadLayout.of(
            Extents(tiling.tile.rows, tiling.runs_per_row), tiling.problem.rows_are_fast
        ),
        Divisor.of(tiling.splits.cols),
        tiling.splits.rows,
        tiling.taps_per_split,
        skips_padding,
    )
