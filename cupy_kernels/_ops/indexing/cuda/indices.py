"""What gather and scatter share: the check of the indices, and the axis orders."""

from functools import partial

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.indexing.problem import bad_index_error
from cupy_kernels._runtime import memory, recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import INT64, Array

THREADS = 128


def _raise_first(function: str, rows: int, arrays: tuple[Array, Array]) -> None:
    positions, indices = arrays
    if (position := int(memory.read_check(function, positions).min())) < indices.size:
        index = indices.reshape(-1)[position : position + 1].get().item()
        raise bad_index_error(function, position, index, rows)


def check(function: str, indices: Array, rows: int) -> None:
    """Synchronizes the stream."""
    device, indices = device_of(indices), dense.read(indices)
    blocks = min(ceil_div(indices.size, THREADS), 16 * device.sm_count)
    positions = device.empty((blocks * THREADS // 32,), INT64)
    kernel = Kernel("indexing/check.cu", "find_bad_index", THREADS, Entry=indices.dtype)
    kernel.bind(device, blocks, THREADS, count=indices.size, rows=rows)(indices, positions)
    recording.perform(partial(_raise_first, function, rows), positions, indices)


def orders(table: Array, other: Array, like: Array) -> list[list[int]]:
    """The axis orders to work in, for the two arrays. The parts of complex numbers stay last."""
    if other.ndim != table.ndim:
        return [list(range(as_pairs(array).ndim)) for array in (table, other)]
    return [dense.order_of(like) + [like.ndim] * (like.dtype.kind == "c")] * 2
