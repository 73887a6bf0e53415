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
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import INT32, Array, DType, compute_dtype

# Of nearly every kernel here, so that they can share launches.
THREADS = 128


class Key(IntEnum):
    BLOCK = 0
    PEER = 1


@dataclass(frozen=True)
class SlotKeys(Instance):
    dtype: DType
    key: int


class TableForm(NamedTuple):
    row_stride: int
    col_stride: int
    ranks: Divisor
    rows: int


class Table:
    """Kernels read the caller's array as it is, with any strides."""

    def __init__(self, cells: Array) -> None:
        self.cells, self.device = cells, device_of(cells)
        self.rows, self.ranks = len(cells), cells.shape[1] // 2
        self.slots = self.rows * self.ranks
        row_stride, col_stride = (stride // cells.itemsize for stride in cells.strides)
        self.form = TableForm(row_stride, col_stride, Divisor.of(self.ranks), self.rows)

    def keys(self, key: Key) -> KeySource:
        """For sorting the present slots."""
        layout = KeyLayout(*self.form, self.ranks**2 if key is Key.BLOCK else self.rows)
        return KeySource(
            "rank/slot_keys.cuh", SlotKeys(self.cells.dtype, int(key)), self.cells, layout
        )

    def sort(self, key: Key, result: Array, offsets: Array | None = None) -> RadixSort:
        """A sort by block shares the device with the kernels that it is fused with."""
        return RadixSort(self.keys(key), result, offsets, sm_share=3 if key is Key.BLOCK else 1)

    def ints(self, count: int) -> Array:
        return self.device.empty((count,), INT32)


def pack_width(lengths: tuple[int, ...], *arrays: Array | None) -> int:
    """The most elements that one access may take, in dense rows of these lengths."""
    return gcd(dense.widest_pack(*arrays), *lengths)


def sum_width(dtype: DType) -> int:
    """The most columns that one thread sums."""
    return PACK_BYTES // compute_dtype(dtype).itemsize


def _raise_first(function: str, arrays: tuple[Array, Array]) -> None:
    firsts, cells = arrays
    if device_of(cells).is_capturing():
        raise ValueError(f"{function}: check must be False while a CUDA graph is being captured")
    if (row := int(firsts.get().min())) < len(cells):
        raise bad_row_error(function, row, cells[row].get().tolist(), len(cells))


def check_table(function: str, cells: Array) -> None:
    """Waits for the stream."""
    table = Table(cells)
    blocks = min(ceil_div(table.slots, THREADS), 16 * table.device.sm_count)
    kernel = Kernel("rank/check.cu", "rank_find_bad_row", THREADS, Cell=cells.dtype)
    firsts = table.ints(blocks)
    kernel.bind(table.device, blocks, THREADS, INT32.itemsize, form=table.form)(cells, firsts)
    recording.run_on_host(partial(_raise_first, function), firsts, cells)
