"""The host's side of kernels_cu/rank/table.cuh, and the check of a table's values."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from math import gcd
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.sort import KeyLayout, KeySource, RadixSort
from cupy_kernels._ops.rank.problem import bad_row_error
from cupy_kernels._runtime import memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import INT32, Array, DType, compute_dtype

# The block size of nearly every kernel here, since horizontal fusion needs equal sizes.
THREADS = 128


class SlotKey(IntEnum):
    WEIGHT_BLOCK = 0
    PEER = 1


@dataclass(frozen=True)
class SlotKeys(Instance):
    dtype: DType
    key: int


class TableLayout(NamedTuple):
    row_stride: int
    col_stride: int
    ranks: Divisor
    rows: int


class Table:
    """Kernels read the caller's array as it is, with any strides."""

    def __init__(self, entries: Array) -> None:
        self.entries, self.device = entries, device_of(entries)
        self.rows, self.ranks = len(entries), entries.shape[1] // 2
        self.slots = self.rows * self.ranks
        row_stride, col_stride = (stride // entries.itemsize for stride in entries.strides)
        self.layout = TableLayout(row_stride, col_stride, Divisor.of(self.ranks), self.rows)

    def keys(self, key: SlotKey) -> KeySource:
        """The key source for sorting the present slots."""
        layout = KeyLayout(
            *self.layout, self.ranks**2 if key is SlotKey.WEIGHT_BLOCK else self.rows
        )
        return KeySource(
            "rank/slot_keys.cuh", SlotKeys(self.entries.dtype, int(key)), self.entries, layout
        )

    def sort(self, key: SlotKey, result: Array, offsets: Array | None = None) -> RadixSort:
        """The sort by weight block leaves most SMs to the kernels that it is fused with."""
        sm_share = 3 if key is SlotKey.WEIGHT_BLOCK else 1
        return RadixSort(self.keys(key), result, offsets, sm_share=sm_share)

    def empty_ints(self, count: int) -> Array:
        return self.device.empty((count,), INT32)


def vector_width(lengths: tuple[int, ...], *arrays: Array | None) -> int:
    """The elements in the widest aligned access to dense rows of these lengths."""
    return gcd(dense.widest_pack(*arrays), *lengths)


def reduction_width(dtype: DType) -> int:
    """The columns that one thread reduces: a 16-byte vector of accumulators."""
    return PACK_BYTES // compute_dtype(dtype).itemsize


def _raise_first(function: str, arrays: tuple[Array, Array]) -> None:
    bad_rows, entries = arrays
    if (row := int(memory.read_check(function, bad_rows).min())) < len(entries):
        raise bad_row_error(function, row, entries[row].get().tolist(), len(entries))


def check_table(function: str, cells: Array) -> None:
    """Raises for the first bad row of the table `cells`. Synchronizes the stream."""
    table = Table(cells)
    blocks = min(ceil_div(table.slots, THREADS), 16 * table.device.sm_count)
    kernel = Kernel("rank/check.cu", "rank_find_bad_row", THREADS, Entry=cells.dtype)
    bad_rows = table.empty_ints(blocks)
    kernel.bind(table.device, blocks, THREADS, INT32.itemsize, layout=table.layout)(cells, bad_rows)
    recording.perform(partial(_raise_first, function), bad_rows, cells)
