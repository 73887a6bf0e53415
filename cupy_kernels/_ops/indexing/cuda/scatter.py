"""Sorting the indices, and launching kernels_cu/indexing/scatter.cu."""

from dataclasses import dataclass
from math import gcd, prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._blocks.sort import KeyLayout, KeySource, RadixSort
from cupy_kernels._ops.indexing.cuda.indices import THREADS, orders
from cupy_kernels._ops.indexing.problem import Indexing, Reduce
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import INT32, Array, DType, compute_dtype

# Blocks an SM. A short segment is three dependent loads, whose latency only occupancy hides.
OCCUPANCY = 8
# That of the segment tree in scatter.cu.
FAN_OUT = 32
# A row reads this many nodes in about the time that another level's launch takes.
MOST_TOP_NODES = 128


@dataclass(frozen=True)
class RowKeys(Instance):
    dtype: DType


class ScatterLayout(NamedTuple):
    outer: int
    row_vectors: Divisor
    items: int
    nodes: int


def _sort(indices: Array, items: Array, offsets: Array) -> RadixSort:
    layout = KeyLayout(1, 1, Divisor.of(1), indices.size, len(offsets) - 1)
    keys = KeySource("indexing/indices.cuh", RowKeys(indices.dtype), dense.read(indices), layout)
    return RadixSort(keys, items, offsets)


def _level_sizes(items: int) -> list[int]:
    sizes = [items]
    while sizes[-1] > MOST_TOP_NODES:
        sizes.append(sizes[-1] // FAN_OUT)
    return sizes[1:]


def scatter(
    problem: Indexing, x: Array, indices: Array, table: Array, *, saves: bool
) -> Array | None:
    """Saves the segments' offsets for a mean, and the item that each extreme came from."""
    device, is_extreme = device_of(x), problem.reduce in (Reduce.MAX, Reduce.MIN)
    order, x_order = orders(table, x, like=x)
    table, x = as_pairs(table), dense.read(as_pairs(x), x_order)
    row_size = prod(table.shape[axis] for axis in order[order.index(problem.axis) + 1 :])
    outer, levels = table.size // (problem.rows * row_size), _level_sizes(indices.size)
    # A KeyedList of the items, and where each row's segment starts in it.
    items, offsets = (device.empty(s, INT32) for s in ((1 + indices.size, 2), (1 + problem.rows,)))
    tree = device.empty((outer, sum(levels), row_size, 1 + is_extreme), compute_dtype(x.dtype))
    arg_items = dense.empty(x, table.shape, INT32, order) if saves and is_extreme else None
    with dense.written(table, order) as result:
        width = gcd(row_size, dense.widest_pack(x, result), 4 if is_extreme else 8)
        layout = ScatterLayout(outer, Divisor.of(row_size // width), indices.size, sum(levels))

        def pending(name: str, rows: int, /, *arrays: Array, **values: object) -> PendingLaunch:
            kernel = Kernel(
                "indexing/scatter.cu",
                name,
                THREADS,
                OCCUPANCY // (1 + is_extreme),
                T=x.dtype,
                Index=index_type(max(x.size, table.size)),
                kReduce=int(problem.reduce),
                kWidth=width,
            )
            blocks = ceil_div(outer * rows * row_size // width, THREADS)
            return PendingLaunch(
                kernel, blocks, 0, (x, items, *arrays), values | {"layout": layout}
            )

        tree_levels = [
            pending("scatter_tree_level", count, tree, count=Divisor.of(count), level=level)
            for level, count in enumerate(levels, 1)
        ]
        values = {"rows": Divisor.of(problem.rows), "levels": len(levels)}
        rows = pending("scatter_rows", problem.rows, offsets, tree, result, arg_items, **values)
        _sort(indices, items, offsets).run(then=tree_levels[:1])
        for work in *tree_levels[1:], rows:
            launch(device, work)
    return offsets if saves and problem.reduce is Reduce.MEAN else arg_items
