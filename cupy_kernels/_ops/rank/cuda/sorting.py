"""Lists of a table's present slots, sorted by a key. The first int of a list is its length."""

from math import isqrt
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._ops.rank.cuda.table import THREADS, Key, Table
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array

DIGIT_BITS = 8


class Digit(NamedTuple):
    shift: int
    bins: int


class SortPlan(NamedTuple):
    passes: int
    bits: int
    parts: int

    @classmethod
    def of(cls, table: Table, key: Key) -> "SortPlan":
        key_bits = max(2, (table.key_count(key) - 1).bit_length())
        passes = ceil_div(key_bits, DIGIT_BITS)
        bits = ceil_div(key_bits, passes)
        # Every part reads the counts of all the parts. A sort by block shares the device.
        least = table.device.sm_count // (3 if key is Key.BLOCK else 1)
        most = min(max(least, 1, isqrt(table.slots >> bits)), 4 * table.device.sm_count)
        return cls(passes, bits, min(ceil_div(table.slots, 512), most))


class Sort:
    """Fills `result`. `starts` gets where each block of weights begins, and then the length.

    `count` and then `move` make one pass. They are work that other kernels may run beside.
    """

    def __init__(self, table: Table, key: Key, result: Array, starts: Array | None = None) -> None:
        self.table, self.result, self.starts = table, result, starts
        self.plan = SortPlan.of(table, key)
        self.template = {"Cell": table.cells.dtype, "kKey": int(key)}
        self.counts = table.ints(self.plan.parts << self.plan.bits)
        spare = table.ints(len(result)) if self.plan.passes > 1 else None
        self.lists = [
            None,
            *(spare if i % 2 else result for i in reversed(range(self.plan.passes))),
        ]

    def _values(self, number: int) -> dict[str, object]:
        return {"form": self.table.form, "digit": Digit(number * self.plan.bits, 2**self.plan.bits)}

    def count(self, threads: int, number: int = 0) -> PendingLaunch:
        kernel = Kernel("rank/sort.cu", "rank_count_digits", threads, **self.template)
        arrays = self.table.cells, self.lists[number], self.counts
        return PendingLaunch(
            kernel, self.plan.parts, 4 << self.plan.bits, arrays, self._values(number)
        )

    def move(self, number: int = 0) -> PendingLaunch:
        kernel = Kernel("rank/sort.cu", "rank_move_slots", THREADS, **self.template)
        source, target = self.lists[number : number + 2]
        start_count = len(self.starts) if self.starts is not None and self.plan.passes == 1 else 0
        return PendingLaunch(
            kernel,
            self.plan.parts,
            4 * ((2 + THREADS // 32) * 2**self.plan.bits + 1),
            (self.table.cells, source, self.counts, target, self.starts),
            self._values(number) | {"start_count": start_count},
        )

    def finish(self, passes_made: int = 0) -> None:
        table = self.table
        for number in range(passes_made, self.plan.passes):
            launch(table.device, self.count(THREADS, number))
            launch(table.device, self.move(number))
        if self.starts is not None and self.plan.passes > 1:
            kernel = Kernel("rank/starts.cu", "rank_find_starts", THREADS, Cell=table.cells.dtype)
            kernel.bind(
                table.device, ceil_div(len(self.starts), THREADS), THREADS, form=table.form
            )(table.cells, self.result, self.starts)
