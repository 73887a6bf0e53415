"""The gather of a row of x, or of a weight block, for each slot of a table, and its adjoint."""

from math import isqrt

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.rank.cuda.table import THREADS, SlotKey, Table, reduction_width, vector_width
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype

_REDUCE = "rank/segmented_reduce.cu"


def expand(source: Array, cells: Array, expanded: Array, *, by_block: bool) -> None:
    """`cells` is the rank table."""
    table, source = Table(cells), dense.read(source)
    key = SlotKey.WEIGHT_BLOCK if by_block else SlotKey.PEER
    cols = expanded.size // table.slots
    with dense.written(expanded) as result:
        width = vector_width((cols,), source, result)
        template = {"T": source.dtype, "Entry": cells.dtype, "kKey": int(key), "kWidth": width}
        Kernel("rank/expand.cu", "rank_expand", THREADS, **template).bind(
            table.device,
            ceil_div(result.size // width, THREADS),
            THREADS,
            layout=table.layout,
            row_vectors=Divisor.of(cols // width),
        )(source, result, cells)


def merge(expanded: Array, cells: Array, merged: Array, *, by_block: bool) -> None:
    """The adjoint of `expand`: a sort of the slots by key, and then a segmented reduction."""
    table, values = Table(cells), dense.read(expanded)
    key = SlotKey.WEIGHT_BLOCK if by_block else SlotKey.PEER
    cols = values.size // table.slots
    sorted_slots = table.empty_ints(1 + table.slots)
    table.sort(key, sorted_slots).run()
    # This balances two serial loops: over one span, and at worst over all the carry-outs.
    span_size = max(16, isqrt(table.slots) // 2)
    carry_keys = table.empty_ints(2 * ceil_div(table.slots, span_size))
    carries = table.device.empty((len(carry_keys), cols), compute_dtype(values.dtype))
    with dense.written(merged) as result:
        memory.fill(result, 0)
        width = vector_width((cols, reduction_width(values.dtype)), values, result)
        template = {"T": values.dtype, "kWidth": width}
        sizes = {"row_vectors": Divisor.of(cols // width), "span_size": span_size}
        blocks = ceil_div(carries.size // width, 2 * THREADS)
        Kernel(
            _REDUCE, "rank_reduce_spans", THREADS, Entry=cells.dtype, kKey=int(key), **template
        ).bind(table.device, blocks, THREADS, 0, layout=table.layout, **sizes)(
            values, result, cells, sorted_slots, carries, carry_keys
        )
        Kernel(_REDUCE, "rank_reduce_carries", THREADS, **template).bind(
            table.device, 2 * blocks, THREADS, 0, **sizes
        )(carries, carry_keys, result, sorted_slots)
