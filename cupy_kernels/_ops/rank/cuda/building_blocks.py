"""A copy of a row of x, or of a block of weights, for each slot of a table; and the adjoint."""

from math import isqrt

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.rank.cuda.table import THREADS, Key, Table, pack_width, sum_width
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype

_SUMS = "rank/sums.cu"


def expand(source: Array, cells: Array, expanded: Array, *, by_block: bool) -> None:
    table, key, source = Table(cells), Key.BLOCK if by_block else Key.PEER, dense.read(source)
    cols = expanded.size // table.slots
    with dense.written(expanded) as result:
        width = pack_width((cols,), source, result)
        template = {"T": source.dtype, "Cell": cells.dtype, "kKey": int(key), "kWidth": width}
        Kernel("rank/expand.cu", "rank_expand", THREADS, **template).bind(
            table.device,
            ceil_div(result.size // width, THREADS),
            THREADS,
            form=table.form,
            packs=Divisor.of(cols // width),
        )(source, result, cells)


def merge(expanded: Array, cells: Array, merged: Array, *, by_block: bool) -> None:
    table, key, values = Table(cells), Key.BLOCK if by_block else Key.PEER, dense.read(expanded)
    cols = values.size // table.slots
    table.sort(key, slots := table.ints(1 + table.slots)).run()
    # One thread walks a span, and at worst one walks all the carries.
    span = max(16, isqrt(table.slots) // 2)
    keys = table.ints(2 * ceil_div(table.slots, span))
    carries = table.device.empty((len(keys), cols), compute_dtype(values.dtype))
    with dense.written(merged) as result:
        memory.fill(result, 0)
        width = pack_width((cols, sum_width(values.dtype)), values, result)
        template = {"T": values.dtype, "kWidth": width}
        blocks, packs = ceil_div(carries.size // width, 2 * THREADS), Divisor.of(cols // width)
        Kernel(_SUMS, "rank_sum_spans", THREADS, Cell=cells.dtype, kKey=int(key), **template).bind(
            table.device, blocks, THREADS, form=table.form, packs=packs, span=span
        )(values, result, cells, slots, carries, keys)
        Kernel(_SUMS, "rank_sum_carries", THREADS, **template).bind(
            table.device, 2 * blocks, THREADS, packs=packs, span=span
        )(carries, keys, result, slots)
