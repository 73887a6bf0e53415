"""The host's side of kernels_cu/common/reduce/: one launch, once its shape is chosen."""

from dataclasses import dataclass
from enum import IntEnum
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type, round_up
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import DType, compute_dtype

WARP = 32
# A block of Rows whose teams are no larger than a warp.
THREADS = 128


class Stage(IntEnum):
    IN_REGISTERS = 0
    IN_SHARED = 1
    IN_CLUSTER = 2
    PASSING = 3
    SUM = 4
    FINISH = 5
    APPLY = 6
    IN_CACHE = 7


class View(NamedTuple):
    """A dense array as four axes. A slice is `runs` runs of `run` elements."""

    outer: int
    runs: int
    middle: int
    run: int

    @property
    def slices(self) -> int:
        return self.outer * self.middle


class Demands(NamedTuple):
    """How many arrays an operation reads, and how many numbers its Sum and its Factors have.

    With no factors, a slice need not wait for its sum. With no sum, it is only rewritten.
    """

    inputs: int
    sum_reals: int
    factor_reals: int


SUM_ONLY = Demands(inputs=1, sum_reals=1, factor_reals=0)


class Job(NamedTuple):
    """`widest` is the most elements in a pack that the arrays' addresses allow."""

    view: View
    demands: Demands
    dtype: DType
    widest: int

    @property
    def index_type(self) -> DType:
        return index_type(prod(self.view))

    @property
    def sum_bytes(self) -> int:
        return self.demands.sum_reals * compute_dtype(self.dtype).itemsize

    def pack_bytes(self, width: int) -> int:
        """Of all inputs together."""
        return width * self.dtype.itemsize * self.demands.inputs

    def run_packs(self, width: int) -> int:
        """The most aligned packs that a run touches."""
        run = self.view.run
        latest_start = 0 if prod(self.view) == run else width - gcd(run, width)
        return ceil_div(latest_start + run, width)


@dataclass(frozen=True)
class Rows(Instance):
    index: DType
    width: int
    items: int
    team: int
    has_many_runs: bool
    is_ragged: bool


@dataclass(frozen=True)
class Columns(Instance):
    index: DType
    width: int
    items: int
    lanes: int
    depth: int
    has_runs: bool


@dataclass(frozen=True)
class Bands(Instance):
    index: DType
    width: int
    items: int
    threads: int
    grain: int


Layout: TypeAlias = Rows | Columns | Bands


class Slices(NamedTuple):
    size: int
    lines: int
    length: int
    pitch: int
    run: Divisor
    row_packs: Divisor
    tiles: Divisor
    parts: Divisor
    batches: int
    full_parts: int
    lead: int = 0


class Step(NamedTuple):
    layout: Layout
    stage: Stage
    threads: int
    shared_bytes: int
    slices: Slices

    @property
    def blocks(self) -> int:
        visits = 2 if self.stage is Stage.IN_CACHE else 1
        return visits * self.slices.tiles.value * self.slices.parts.value

    @property
    def cluster(self) -> int:
        return self.slices.parts.value if self.stage is Stage.IN_CLUSTER else 1

    @property
    def counters(self) -> int:
        """How many the stage IN_CACHE needs, as relay.cuh counts them."""
        return round_up(self.slices.tiles.value + 1, 32) if self.stage is Stage.IN_CACHE else 0

    @property
    def partials(self) -> int:
        """How many Sums the stage SUM or IN_CACHE leaves."""
        columns = self.layout.width if isinstance(self.layout, Columns) else 1
        return self.slices.lines * columns * self.slices.parts.value


def _shared_out(chunks: int, parts: int) -> tuple[Divisor, int, int]:
    """The last three of Slices' fields. Every block takes at least one batch."""
    batches = ceil_div(chunks, parts)
    return Divisor.of(parts), batches, parts if batches == 1 else chunks - (batches - 1) * parts


def _step(job: Job, layout: Layout, stage: Stage, threads: int, sums: int, slices: Slices) -> Step:
    kept = slices.batches - 1 if stage in (Stage.IN_SHARED, Stage.IN_CLUSTER) else 0
    shelves = kept * layout.items * job.pack_bytes(layout.width) * threads
    scratch = 0 if stage is Stage.APPLY else sums * job.sum_bytes
    return Step(layout, stage, threads, shelves + scratch, slices)


def rows_step(job: Job, stage: Stage, width: int, items: int, team: int, parts: int = 1) -> Step:
    """`team` is a power of two."""
    threads = team if team > WARP else THREADS
    view, run_packs = job.view, job.run_packs(width)
    length = view.runs * run_packs
    slices = Slices(
        prod(view),
        view.middle,
        length,
        view.middle * view.run,
        Divisor.of(view.run),
        Divisor.of(run_packs),
        Divisor.of(ceil_div(view.middle, threads // team)),
        *_shared_out(ceil_div(length, items * team), parts),
    )
    layout = Rows(job.index_type, width, items, team, view.runs > 1, view.run % width != 0)
    warps = 0 if team <= WARP else team // WARP * (parts if stage is Stage.IN_CLUSTER else 1)
    return _step(job, layout, stage, threads, warps, slices)


def columns_step(
    job: Job, stage: Stage, width: int, items: int, lanes: int, depth: int, parts: int = 1
) -> Step:
    """`lanes` and `depth` are powers of two, and `width` divides a row."""
    view, pitch = job.view, job.view.middle * job.view.run
    lines = view.outer * pitch // width
    slices = Slices(
        prod(view),
        lines,
        view.runs,
        pitch,
        Divisor.of(view.run),
        Divisor.of(pitch // width),
        Divisor.of(ceil_div(lines, lanes)),
        *_shared_out(ceil_div(view.runs, items * depth), parts),
    )
    layout = Columns(job.index_type, width, items, lanes, depth, view.run > 1)
    entries = depth + 1 + parts if stage is Stage.IN_CLUSTER else depth + 1 if depth > 1 else 0
    return _step(job, layout, stage, lanes * depth, lanes * width * entries, slices)


def bands_step(
    job: Job, stage: Stage, width: int, items: int, band: int, threads: int, parts: int = 1
) -> Step:
    """`band` runs side by side must be whole packs, and no more than there are threads."""
    view, pitch = job.view, job.view.middle * job.view.run
    lanes = band * view.run // width
    depth = threads // lanes
    slices = Slices(
        prod(view),
        pitch // width,
        view.runs,
        pitch,
        Divisor.of(view.run),
        Divisor.of(lanes),
        Divisor.of(ceil_div(view.middle, band)),
        *_shared_out(ceil_div(view.runs, items * depth), parts),
    )
    layout = Bands(job.index_type, width, items, threads, gcd(view.run, width))
    return _step(job, layout, stage, threads, (lanes + band) * depth + band * (1 + parts), slices)


def finish_step(job: Job, summing: Step, team: int) -> Step:
    """To this stage, a slice's partial sums are a row."""
    view = View(1, 1, job.view.slices, summing.partials // job.view.slices)
    return rows_step(job._replace(view=view), Stage.FINISH, 1, 1, team)
