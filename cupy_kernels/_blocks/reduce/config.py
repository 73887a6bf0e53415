"""The configuration of one launch. kernels_cu/common/reduce/params.cuh has the terms."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type, round_up
from cupy_kernels._blocks.reduce.problem import ReduceProblem
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import DType, compute_dtype

WARP = 32
# The block size of a RowMap that has at most a warp for each slice.
THREADS = 128
# Larger clusters of a persistent mode would not all be resident at once.
MAX_PERSISTENT_SPLITS = 4

# A new shape seldom changes more than one of the four divisors in ReduceParams.
_divisor = lru_cache(maxsize=1024)(Divisor.of)


class ReduceMode(IntEnum):
    IN_REGISTERS = 0
    IN_SHARED = 1
    IN_CLUSTER = 2
    SINGLE_PASS = 3
    PARTIAL = 4
    COMBINE = 5
    APPLY = 6
    L2_RESIDENT = 7
    PERSISTENT = 8
    PERSISTENT_CLUSTER = 9


CLUSTER_MODES = ReduceMode.IN_CLUSTER, ReduceMode.PERSISTENT_CLUSTER
PERSISTENT_MODES = ReduceMode.PERSISTENT, ReduceMode.PERSISTENT_CLUSTER


@dataclass(frozen=True)
class RowMap(Instance):
    index: DType
    width: int
    items: int
    slice_threads: int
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
    lookahead: int
    scratch_states: int


class ReduceConfig(NamedTuple):
    thread_map: ThreadMap
    mode: ReduceMode
    threads: int
    shared_bytes: int
    params: ReduceParams
    # How many blocks or clusters stride over the groups, in a persistent mode.
    workers: int = 0

    @property
    def blocks(self) -> int:
        passes = 2 if self.mode is ReduceMode.L2_RESIDENT else 1
        return passes * (self.workers or self.params.groups.value) * self.params.splits.value

    @property
    def cluster(self) -> int:
        return self.params.splits.value if self.mode in CLUSTER_MODES else 1

    @property
    def counters(self) -> int:
        """How many counters l2_scheduler.cuh needs."""
        is_scheduled = self.mode is ReduceMode.L2_RESIDENT
        return round_up(self.params.groups.value + 1, 32) if is_scheduled else 0

    @property
    def partials(self) -> int:
        """How many States the modes PARTIAL and L2_RESIDENT write."""
        columns = self.thread_map.width if isinstance(self.thread_map, ColumnMap) else 1
        return self.params.strips * columns * self.params.splits.value


class Partition(NamedTuple):
    """An array divided by a thread map into `groups` of `tiles` each, but not yet into splits.

    The planner compares these, and builds a ReduceConfig only for what it launches.
    """

    problem: ReduceProblem
    thread_map: ThreadMap
    threads: int
    strips: int
    length: int
    row_packs: int
    groups: int
    tiles: int

    def _scratch_states(self, splits: int, is_cluster: bool) -> int:
        """How many States the thread map's `all_reduce` keeps in shared memory."""
        thread_map = self.thread_map
        if isinstance(thread_map, RowMap):
            warps = self.threads // WARP if thread_map.slice_threads > WARP else 0
            return warps * splits if is_cluster else warps
        if isinstance(thread_map, ColumnMap):
            if thread_map.thread_rows == 1 and not is_cluster:
                return 0
            entries = thread_map.thread_rows + 1 + is_cluster * splits
            return thread_map.lanes * thread_map.width * entries
        band = self.row_packs * thread_map.width // self.problem.shape.run
        return (self.row_packs + band) * (self.threads // self.row_packs) + band * (1 + splits)

    def _exchange_states(self) -> int:
        """Those of a ClusterExchange, beside its two mbarriers."""
        thread_map = self.thread_map
        slices = thread_map.lanes * thread_map.width if isinstance(thread_map, ColumnMap) else 1
        return 2 * MAX_PERSISTENT_SPLITS * slices

    def shared_bytes(self, mode: ReduceMode, splits: int) -> int:
        if mode is ReduceMode.APPLY:
            return 0
        problem, is_cluster = self.problem, mode is ReduceMode.IN_CLUSTER
        state_bytes = problem.traits.state_reals * compute_dtype(problem.dtype).itemsize
        size = self._scratch_states(splits, is_cluster) * state_bytes
        if mode in PERSISTENT_MODES:
            stages = 3 if problem.dtype.itemsize == 2 else 2
            packs = stages * self.thread_map.items * self.threads
            size = 2 * size + (self._exchange_states() * state_bytes + 16) * (splits > 1)
            return size + packs * problem.pack_bytes(self.thread_map.width)
        if is_cluster or mode is ReduceMode.IN_SHARED:
            # The first tile stays in registers.
            packs = (ceil_div(self.tiles, splits) - 1) * self.thread_map.items * self.threads
            size += packs * problem.pack_bytes(self.thread_map.width)
        return size

    def config(self, mode: ReduceMode, splits: int = 1, lookahead: int = 0) -> ReduceConfig:
        """Every block gets at least one tile, even if that lies past the end."""
        shape, tiles = self.problem.shape, ceil_div(self.tiles, splits)
        params = ReduceParams(
            prod(shape),
            self.strips,
            self.length,
            shape.middle * shape.run,
            _divisor(shape.run),
            _divisor(self.row_packs),
            _divisor(self.groups),
            _divisor(splits),
            tiles,
            splits if tiles == 1 else self.tiles - (tiles - 1) * splits,
            lookahead,
            self._scratch_states(splits, mode is ReduceMode.IN_CLUSTER),
        )
        shared_bytes = self.shared_bytes(mode, splits)
        return ReduceConfig(self.thread_map, mode, self.threads, shared_bytes, params)


def by_rows(problem: ReduceProblem, width: int, items: int, slice_threads: int) -> Partition:
    """`slice_threads` is a power of two."""
    _, runs, slices, run = shape = problem.shape
    threads = slice_threads if slice_threads > WARP else THREADS
    run_packs = problem.run_packs(width)
    length, index = runs * run_packs, index_type(prod(shape))
    thread_map = RowMap(index, width, items, slice_threads, runs > 1, run % width != 0)
    groups = ceil_div(slices, threads // slice_threads)
    tiles = ceil_div(length, items * slice_threads)
    return Partition(problem, thread_map, threads, slices, length, run_packs, groups, tiles)


def by_columns(
    problem: ReduceProblem, width: int, items: int, lanes: int, thread_rows: int
) -> Partition:
    """`lanes` and `thread_rows` are powers of two, and `width` divides a row."""
    outer, runs, middle, run = shape = problem.shape
    row_packs = middle * run // width
    strips, threads = outer * row_packs, lanes * thread_rows
    thread_map = ColumnMap(index_type(prod(shape)), width, items, lanes, thread_rows, run > 1)
    groups, tiles = ceil_div(strips, lanes), ceil_div(runs, items * thread_rows)
    return Partition(problem, thread_map, threads, strips, runs, row_packs, groups, tiles)


def by_bands(problem: ReduceProblem, width: int, items: int, band: int, threads: int) -> Partition:
    """`band` adjacent runs must make whole packs, and no more packs than there are threads."""
    _, runs, middle, run = shape = problem.shape
    strips, lanes = middle * run // width, band * run // width
    thread_map = BandMap(index_type(prod(shape)), width, items, threads, gcd(run, width))
    groups, tiles = ceil_div(middle, band), ceil_div(runs, items * (threads // lanes))
    return Partition(problem, thread_map, threads, strips, runs, lanes, groups, tiles)
