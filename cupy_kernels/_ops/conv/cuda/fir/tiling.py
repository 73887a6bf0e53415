"""How a block's threads and shared memory share out a result tile and a stage of the filter."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div, evened
from cupy_kernels._runtime.extent import PACK_BYTES

THREADS = 128
# The packs in a thread's run of results. Longer runs would not fit its registers.
RUN_PACKS = 1, 3, 5
CHUNK_PACKS = 4
# A quarter-warp's 128-bit shared loads are free of bank conflicts if their packs differ modulo 8.
BANK_PACKS = 8
# What a copy takes to start a line, and for each of its elements.
LINE_INSTRUCTIONS = 80
ELEMENT_INSTRUCTIONS = 10


class Extents(NamedTuple):
    rows: int
    cols: int


class TileCopy(NamedTuple):
    """The threads along either axis, and the axis of their lines. See tile_copy.cuh."""

    threads: Extents
    line_axis: int
    instructions: int


@lru_cache(maxsize=1024)
def tile_copy(extents: Extents, rows_are_fast: bool) -> TileCopy:
    """The one with the fewest instructions, of those that keep a warp's accesses coalesced."""
    fast, slow = extents if rows_are_fast else extents[::-1]

    def laid_out(fast_threads: int) -> TileCopy:
        pair = fast_threads, min(THREADS // fast_threads, slow)
        threads = Extents(*(pair if rows_are_fast else pair[::-1]))
        counts = list(map(ceil_div, extents, threads))
        line = LINE_INSTRUCTIONS + ELEMENT_INSTRUCTIONS * max(counts)
        return TileCopy(threads, counts.index(max(counts)), min(counts) * line)

    copies = (laid_out(min(fast, most)) for most in (32, 64, THREADS))
    return min(copies, key=lambda copy: copy.instructions)


class TilingProblem(NamedTuple):
    """`capacity` counts values of `itemsize`. With `in_order`, one thread adds all of a sum."""

    results: Extents
    taps: Extents
    itemsize: int
    capacity: int
    rows_are_fast: bool
    in_order: bool

    @property
    def pack(self) -> int:
        return PACK_BYTES // self.itemsize


class Tiling(NamedTuple):
    """Each of `tile.rows * runs_per_row` threads takes a run, once for each of the `splits`."""

    problem: TilingProblem
    run_packs: int
    runs_per_row: int
    tile: Extents
    stage: Extents
    splits: Extents = Extents(1, 1)
    taps_per_split: int = 0

    @property
    def runs(self) -> int:
        return self.tile.rows * self.runs_per_row

    @property
    def halo(self) -> Extents:
        """The signal's tile."""
        return Extents(*(n + taps - 1 for n, taps in zip(self.tile, self.stage, strict=True)))

    def _pitch(self, more_cols: int) -> int:
        """Consecutive threads' runs stay an odd number of packs apart, from row to row too."""
        row_packs = self.runs_per_row * self.run_packs
        packs = row_packs + ceil_div(more_cols, self.problem.pack)
        padded = (
            packs | 1 if self.problem.rows_are_fast else packs + (row_packs - packs) % BANK_PACKS
        )
        return padded * self.problem.pack

    @property
    def pitches(self) -> tuple[int, int, int]:
        """Of the signal, the filter and the results."""
        filter_packs = ceil_div(self.stage.cols, self.problem.pack) | 1
        return self._pitch(self.stage.cols), filter_packs * self.problem.pack, self._pitch(0)

    @property
    def shared_values(self) -> int:
        signal, filter, results = self.pitches
        partials = self.splits.rows * self.splits.cols * self.tile.rows * results
        return max(self.halo.rows * signal + self.stage.rows * filter, partials)


def _with_stage(tiling: Tiling) -> Tiling | None:
    """With the largest stage that fits, kept about as deep as it has chunks."""
    problem = tiling.problem
    chunk = CHUNK_PACKS * problem.pack
    rows, chunks = min(problem.taps.rows, THREADS), min(problem.taps.cols, problem.capacity // 2)
    chunks = ceil_div(chunks, chunk)
    while True:
        cols = evened(ceil_div(problem.taps.cols, chunk), chunks) * chunk
        stage = Extents(evened(problem.taps.rows, rows), min(cols, problem.taps.cols))
        if (tiling := tiling._replace(stage=stage)).shared_values <= problem.capacity:
            keeps_order = stage.rows == 1 or stage.cols == problem.taps.cols
            if keeps_order or not problem.in_order:
                return tiling
        if rows > 1 and (rows >= chunks or problem.in_order):
            rows = rows * 3 // 4
        elif chunks > 1:
            chunks = chunks * 3 // 4
        else:
            return None


def _with_splits(tiling: Tiling) -> Tiling:
    """Threads that have no run of their own take a share of the stage."""
    problem, (rows, cols) = tiling.problem, tiling.stage
    spare = 1 if problem.in_order else THREADS // tiling.runs
    packs = ceil_div(cols, problem.pack)

    def steps(row_splits: int) -> int:
        own_packs = ceil_div(packs, spare // row_splits)
        return ceil_div(rows, row_splits) * (own_packs + 1)

    row_splits = min({min(spare, rows), *range(1, min(spare, rows, 8) + 1)}, key=steps)
    own_packs = ceil_div(packs, spare // row_splits)
    if own_packs < packs and tiling.runs % BANK_PACKS:
        # Several splits read within one quarter of a warp.
        excess = (own_packs - tiling.runs * tiling.run_packs) % BANK_PACKS
        can_shorten = cols < problem.taps.cols and own_packs > BANK_PACKS
        own_packs = own_packs - excess if can_shorten else own_packs | 1
    col_splits = min(spare // row_splits, ceil_div(packs, own_packs))
    taps = own_packs * problem.pack
    stage = Extents(rows, min(cols, col_splits * taps))
    return tiling._replace(stage=stage, splits=Extents(row_splits, col_splits), taps_per_split=taps)


def candidates(problem: TilingProblem) -> Iterator[Tiling]:
    rows, cols = problem.results
    for run_packs in RUN_PACKS:
        run = run_packs * problem.pack
        runs = ceil_div(cols, run)
        for per_row in sorted({evened(runs, 2**n) for n in range(THREADS.bit_length())}):
            tile = Extents(evened(rows, THREADS // per_row), min(cols, per_row * run))
            if tiling := _with_stage(Tiling(problem, run_packs, per_row, tile, Extents(1, 1))):
                tiling = _with_splits(tiling)
                if tiling.shared_values <= problem.capacity:
                    yield tiling
