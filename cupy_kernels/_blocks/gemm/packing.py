"""Packed copies of operands that a GEMM cannot load in place."""

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.gemm.matrices import Matrices, PackOrder
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType

THREADS = 128
# Where columns lie far apart, this many packs of them go to neighbouring threads.
COLUMN_LANES = 8
# Shorter rows would grow too much, when padded to the width of a TMA box.
MIN_PADDED_COLUMNS = 128


def gains_from_padding(array: Array) -> bool:
    """Whether it is in C order, with long rows that are not whole packs."""
    cols = array.shape[-1] if array.ndim else 0
    is_ragged = cols * array.itemsize % PACK_BYTES > 0
    return bool(is_ragged and cols >= MIN_PADDED_COLUMNS and array.flags.c_contiguous)


def packed(
    source: Matrices, dtype: DType, alignment: int = PACK_BYTES, is_3xtf32: bool = False
) -> tuple[Matrices, PendingLaunch]:
    """A copy in `dtype` whose rows are padded to `alignment` bytes, and the launch that fills it.

    For 3xTF32, its array has a row of big parts and a row of small ones.
    """
    copy, pack = source.empty_packed(dtype, 1 + is_3xtf32, alignment), PACK_BYTES // dtype.itemsize
    # With one pack in a row, a thread that had several rows would write partial sectors.
    widths = (n for n in (8, 4, 2) if source.cols > pack and n <= source.pack)
    rows = next(filter(source.transposed.has_packs, widths), 1)
    order = PackOrder(source._replace(shape=copy.shape), pack, COLUMN_LANES, rows)
    kernel = Kernel(
        "common/gemm/pack.cu",
        "pack_operand",
        THREADS,
        Source=source.array.dtype,
        T=dtype,
        Index=order.index_type,
        kRows=rows,
        k3xTF32=is_3xtf32,
    )
    values = {
        "map": order.pack_map(copy.strides)._replace(cols=source.cols),
        "pitch": copy.cols,
        "small_offset": copy.array.shape[1],
    }
    blocks = ceil_div(order.threads, THREADS)
    return copy, PendingLaunch(kernel, blocks, 0, (source.array, copy.array), values)
