"""What the products need to know about a table. It is one array, so that `vjp` can keep it."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._ops.rank.cuda.plan import GROUP_THREADS, TILE_ROWS, Grouping
from cupy_kernels._ops.rank.cuda.table import Key, Table
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array


class Needs(NamedTuple):
    """The results that an index is for."""

    y: bool
    dx: bool
    dparam: bool


class Index:
    """The rows in tiles, the flags of mirrors.cu, and the slots by block with each block's start.

    A part that is not needed is None. `ints` is that of a built index with the same arguments.
    """

    def __init__(self, table: Table, grouping: Grouping, needs: Needs, ints: Array = None) -> None:
        self.table, self.grouping = table, grouping
        sizes = [
            (needs.y or needs.dx) * grouping.tiles * TILE_ROWS,
            needs.dx * min(ceil_div(table.slots, 2 * GROUP_THREADS), table.device.sm_count),
            needs.dparam * (1 + table.slots),
            needs.dparam * (table.ranks**2 + 1),
        ]
        self.ints = table.ints(sum(sizes)) if ints is None else ints
        parts: list[Array] = [
            self.ints[low:high] if high > low else None
            for low, high in pairwise(accumulate(sizes, initial=0))
        ]
        self.order, self.flags, self.by_block, self.starts = parts

    def build(self, beside: PendingLaunch | None = None) -> None:
        """`beside` needs only `order`, and shares a launch with the second half of the sort."""
        table = self.table
        first = [self._group_rows()] if self.order is not None else []
        first += [self._find_unmirrored()] if self.flags is not None else []
        second = [beside] if beside else []
        sort = None if self.by_block is None else table.sort(Key.BLOCK, self.by_block, self.starts)
        if sort:
            first.append(sort.histogram(threads=GROUP_THREADS))
            second.insert(0, sort.scatter())
        launch(table.device, *first)
        launch(table.device, *second)
        if sort:
            sort.run(first_pass=1)

    def _group_rows(self) -> PendingLaunch:
        table, (chunk_rows, chunk_tiles, chunks) = self.table, self.grouping
        template = {"Cell": table.cells.dtype, "kChunk": chunk_rows}
        return PendingLaunch(
            Kernel("rank/group.cu", "rank_group_rows", GROUP_THREADS, **template),
            chunks,
            4 * (2 * chunk_rows + 33 * (table.ranks + 1)),
            (table.cells, self.order),
            {"form": table.form, "tile_rows": TILE_ROWS, "chunk_places": chunk_tiles * TILE_ROWS},
        )

    def _find_unmirrored(self) -> PendingLaunch:
        cells = self.table.cells
        kernel = Kernel("rank/mirrors.cu", "rank_find_unmirrored", GROUP_THREADS, Cell=cells.dtype)
        return PendingLaunch(
            kernel, len(self.flags), 0, (cells, self.flags), {"form": self.table.form}
        )
