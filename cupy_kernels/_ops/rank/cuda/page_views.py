"""Building a rank table from page views."""

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.rank.cuda.table import THREADS
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import INT32, Array

_FILE = "rank/page_views.cu"


def make_table(page_view: Array, rank: Array, table: Array) -> None:
    """`table` is dense."""
    device, (rows, cols) = device_of(table), table.shape
    id_stride, rank_stride = (array.strides[0] // array.itemsize for array in (page_view, rank))
    # A load factor of at most one half.
    hash_bits = (2 * rows - 1).bit_length()
    scratch = device.empty((2**hash_bits + rows * (cols // 2),), INT32)
    memory.fill(scratch, -1)
    hash_table, members = scratch[: 2**hash_bits], scratch[2**hash_bits :]
    leaders = device.empty((rows,), INT32)
    Kernel(_FILE, "rank_join_page_views", THREADS, Id=page_view.dtype, Rank=rank.dtype).bind(
        device,
        ceil_div(rows, THREADS),
        THREADS,
        id_stride=id_stride,
        rank_stride=rank_stride,
        rows=rows,
        max_rank=cols // 2,
        hash_bits=hash_bits,
    )(page_view, rank, hash_table, members, leaders)
    Kernel(_FILE, "rank_write_table", THREADS, Rank=rank.dtype).bind(
        device,
        ceil_div(table.size, THREADS),
        THREADS,
        rank_stride=rank_stride,
        rows=rows,
        cols=Divisor.of(cols),
    )(rank, members, leaders, table)
