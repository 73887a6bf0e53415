"""The configuration of one launch. kernels_cu/common/reduce/params.cuh has the terms."""

from dataclasses import dataclass
from enum import IntEnum
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type, round_up
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import DType, compute_dtype

WARP = 32
# The block size of a RowMap that has at most a warp for each slice.
THREADS = 128


class ReduceMode(IntEnum):
    IN_REGISTERS = 0
    IN_SHARED = 1
    IN_CLUSTER = 2
    SINGLE_PASS = 3
    PARTIAL = 4
    COMBINE = 5
    APPLY = 6
    L2_RESIDENT = 7


class ReduceShape(NamedTuple):
    """A dense array as four axes, of which `runs` and `run` are reduced."""

    outer: int
    runs: int
    middle: int
    run: int

    @property
    def slices(self) -> int:
        return self.outer * self.middle


class ReduceTraits(NamedTuple):
    """How many arrays an operation reads, and how many numbers its State and Coefficients hold.

    With no coefficients, `apply` does not wait for the reduction. With no state, nothing is
    reduced.
    """

    inputs: int
    state_reals: int
    coefficient_reals: int


SUM_ONLY = ReduceTraits(inputs=1, state_reals=1, coefficient_reals=0)


class ReduceProblem(NamedTuple):
    """`max_width` is the most elements in a pack that the arrays' alignment allows."""

    shape: ReduceShape
    traits: ReduceTraits
    dtype: DType
    max_width: int

    @property
    def index_type(self) -> DType:
        return index_type(prod(self.shape))

    @property
    def state_bytes(self) -> int:
        return self.traits.state_reals * compute_dtype(self.dtype).itemsize

    def pack_bytes(self, width: int) -> int:
        """Of all inputs together."""
        return width * self.dtype.itemsize * self.traits.inputs

    def run_packs(self, width: int) -> int:
        """The most aligned packs that a run touches."""
        run = self.shape.run
        latest_start = 0 if prod(self.shape) == run else width - gcd(run, width)
        return ceil_div(latest_start + run, width)


@dataclass(frozen=True)
class RowMap(Instance):
    index: DType
    width: int
    items: int
    threads_per_slice: int
    has_many_runs: bool
    is_ragged: bool


@dataclass(frozen=True)
class ColumnMap(Instance):
    index: DType
    width: int
    items: int
    lanes: int
    thread_rows: int
    has_runs: bool


@dataclass(frozen=True)
class BandMap(Instance):
    index: DType
    width: int
    items: int
    threads: int
    grain: int


ThreadMap: TypeAlias = RowMap | ColumnMap | BandMap


class ReduceParams(NamedTuple):
    size: int
    strips: int
    length: int
    pitch: int
    run: Divisor
    row_packs: Divisor
    groups: Divisor
    splits: Divisor
    tiles: int
    full_splits: int
    lookahead: int = 0


class ReduceConfig(NamedTuple):
    thread_map: ThreadMap
    mode: ReduceMode
    threads: int
    shared_bytes: int
    params: ReduceParams

    @property
    def blocks(self) -> int:
        visits = 2 if self.mode is ReduceMode.L2_RESIDENT else 1
        return visits * self.params.groups.value * self.params.splits.value

    @property
    def cluster(self) -> int:
        return self.params.splits.value if self.mode is ReduceMode.IN_CLUSTER else 1

    @property
    def counters(self) -> int:
        """How many counters l2_scheduler.cuh needs."""
        return (
            round_up(self.params.groups.value + 1, 32) if self.mode is ReduceMode.L2_RESIDENT else 0
        )

    @property
    def partials(self) -> int:
        """How many States the modes PARTIAL and L2_RESIDENT write."""
        columns = self.thread_map.width if isinstance(self.thread_map, ColumnMap) else 1
        return self.params.strips * columns * self.params.splits.value


def _split_tiles(total_tiles: int, splits: int) -> tuple[Divisor, int, int]:
    """The `splits`, `tiles` and `full_splits` of ReduceParams. Every block has a tile."""
    tiles = ceil_div(total_tiles, splits)
    return Divisor.of(splits), tiles, splits if tiles == 1 else total_tiles - (tiles - 1) * splits


def _config(
    problem: ReduceProblem,
    thread_map: ThreadMap,
    mode: ReduceMode,
    threads: int,
    states: int,
    params: ReduceParams,
) -> ReduceConfig:
    kept = params.tiles - 1 if mode in (ReduceMode.IN_SHARED, ReduceMode.IN_CLUSTER) else 0
    tile_bytes = kept * thread_map.items * problem.pack_bytes(thread_map.width) * threads
    scratch = 0 if mode is ReduceMode.APPLY else states * problem.state_bytes
    return ReduceConfig(thread_map, mode, threads, tile_bytes + scratch, params)


def row_config(
    problem: ReduceProblem,
    mode: ReduceMode,
    width: int,
    items: int,
    threads_per_slice: int,
    splits: int = 1,
) -> ReduceConfig:
    """`threads_per_slice` is a power of two."""
    threads = threads_per_slice if threads_per_slice > WARP else THREADS
    shape, run_packs = problem.shape, problem.run_packs(width)
    length = shape.runs * run_packs
    params = ReduceParams(
        prod(shape),
        shape.middle,
        length,
        shape.middle * shape.run,
        Divisor.of(shape.run),
        Divisor.of(run_packs),
        Divisor.of(ceil_div(shape.middle, threads // threads_per_slice)),
        *_split_tiles(ceil_div(length, items * threads_per_slice), splits),
    )
    thread_map = RowMap(
        problem.index_type, width, items, threads_per_slice, shape.runs > 1, shape.run % width != 0
    )
    warps = (
        0
        if threads_per_slice <= WARP
        else threads_per_slice // WARP * (splits if mode is ReduceMode.IN_CLUSTER else 1)
    )
    return _config(problem, thread_map, mode, threads, warps, params)


def column_config(
    problem: ReduceProblem,
    mode: ReduceMode,
    width: int,
    items: int,
    lanes: int,
    thread_rows: int,
    splits: int = 1,
) -> ReduceConfig:
    """`lanes` and `thread_rows` are powers of two, and `width` divides a row."""
    shape, pitch = problem.shape, problem.shape.middle * problem.shape.run
    strips = shape.outer * pitch // width
    params = ReduceParams(
        prod(shape),
        strips,
        shape.runs,
        pitch,
        Divisor.of(shape.run),
        Divisor.of(pitch // width),
        Divisor.of(ceil_div(strips, lanes)),
        *_split_tiles(ceil_div(shape.runs, items * thread_rows), splits),
    )
    thread_map = ColumnMap(problem.index_type, width, items, lanes, thread_rows, shape.run > 1)
    entries = (
        thread_rows + 1 + splits
        if mode is ReduceMode.IN_CLUSTER
        else thread_rows + 1
        if thread_rows > 1
        else 0
    )
    return _config(problem, thread_map, mode, lanes * thread_rows, lanes * width * entries, params)


def band_config(
    problem: ReduceProblem,
    mode: ReduceMode,
    width: int,
    items: int,
    band: int,
    threads: int,
    splits: int = 1,
) -> ReduceConfig:
    """`band` adjacent runs must make whole packs, and no more packs than there are threads."""
    shape, pitch = problem.shape, problem.shape.middle * problem.shape.run
    lanes = band * shape.run // width
    thread_rows = threads // lanes
    params = ReduceParams(
        prod(shape),
        pitch // width,
        shape.runs,
        pitch,
        Divisor.of(shape.run),
        Divisor.of(lanes),
        Divisor.of(ceil_div(shape.middle, band)),
        *_split_tiles(ceil_div(shape.runs, items * thread_rows), splits),
    )
    thread_map = BandMap(problem.index_type, width, items, threads, gcd(shape.run, width))
    return _config(
        problem,
        thread_map,
        mode,
        threads,
        (lanes + band) * thread_rows + band * (1 + splits),
        params,
    )


def combine_config(
    problem: ReduceProblem, reducing: ReduceConfig, threads_per_slice: int
) -> ReduceConfig:
    """The mode COMBINE treats a slice's partial states as a row."""
    shape = ReduceShape(1, 1, problem.shape.slices, reducing.partials // problem.shape.slices)
    return row_config(problem._replace(shape=shape), ReduceMode.COMBINE, 1, 1, threads_per_slice)
