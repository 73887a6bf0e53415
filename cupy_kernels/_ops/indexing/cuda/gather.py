"""Launching kernels_cu/indexing/gather.cu."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, ceil_power_of_two, evened, index_type
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.indexing.cuda.indices import THREADS, orders
from cupy_kernels._ops.indexing.problem import Indexing, Reduce
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array

# The most that a block copies, and the most rows that it lists.
BLOCK_BYTES, BLOCK_VECTORS, MOST_TILE_ROWS = 2**14, 4096, 512
LISTED_ROW_BYTES = 16
# Each half of the L2 cache keeps its own copy of a line, and the result streams through it too.
PART_L2_SHARE = 1 / 4
MOST_PARTS = 8
# Each pass reads the indices again.
MIN_ROW_BYTES_PER_PART = 32
LINE_BYTES = 128


class GatherLayout(NamedTuple):
    y_rows: int
    x_rows: int
    row_vectors: int
    outer_stride: int
    row_stride: int
    vector_stride: int
    items: Divisor
    tiles: Divisor
    slabs: Divisor
    slab_vectors: Divisor
    tile_rows: int
    parts: int


def _merged_stride(array: Array, axes: Sequence[int]) -> int | None:
    """In elements, if one stride walks through these axes."""
    runs = [(array.shape[a], array.strides[a]) for a in axes if array.shape[a] > 1]
    if any(slow != size * fast for (_, slow), (size, fast) in pairwise(runs)):
        return None
    return runs[-1][1] // array.itemsize if runs else 0


def _parts(device: Device, rows: int, row_bytes: int, items: int) -> int:
    """They pay only where rows are read again, and a part comes near to fitting the cache."""
    wanted = ceil_power_of_two(ceil_div(rows * row_bytes, int(PART_L2_SHARE * device.l2_bytes)))
    most = min(MOST_PARTS, 1 << (row_bytes // MIN_ROW_BYTES_PER_PART).bit_length() >> 1)
    # Two passes that wrote to one line would each cost it a read.
    is_worth_it = items >= rows and row_bytes % LINE_BYTES == 0 and wanted <= 2 * most
    return min(wanted, most) if is_worth_it else 1


def _tiling(
    device: Device, y_rows: int, row_vectors: int, vector_bytes: int, parts: int
) -> tuple[int, int]:
    """A tile's rows and a slab's vectors. A small result still gets a block for every SM."""
    share = max(THREADS, y_rows * row_vectors // (4 * device.sm_count))
    vectors = min(BLOCK_BYTES // vector_bytes, BLOCK_VECTORS, share)
    if row_vectors > vectors:
        return 1, evened(row_vectors, vectors)
    return min(parts * vectors // row_vectors, MOST_TILE_ROWS), row_vectors


def gather(problem: Indexing, table: Array, indices: Array, saved: Array, out: Array) -> None:
    """With what `scatter` saved, this is its gradient."""
    order, out_order = orders(table, out, like=out)
    table, out, place = as_pairs(table), as_pairs(out), order.index(problem.axis)
    groups = order[:place], [problem.axis], order[place + 1 :]
    if saved is not None or None in (_merged_stride(table, axes) for axes in groups):
        table = dense.read(table, order)
    if problem.reduce in (Reduce.MAX, Reduce.MIN):
        saved = dense.read(saved, order)
    outer_stride, row_stride, stride = (_merged_stride(table, axes) or 0 for axes in groups)
    row_size = prod(table.shape[axis] for axis in groups[2])
    with dense.written(out, out_order) as result:
        widest = dense.widest_pack(table, result) if stride == 1 else 1
        width = gcd(widest, row_size, outer_stride, row_stride)
        device, y_rows, row_vectors = device_of(out), out.size // row_size, row_size // width
        parts = _parts(device, problem.rows, row_size * table.itemsize, indices.size)
        tile_rows, slab_vectors = _tiling(
            device, y_rows, row_vectors, width * table.itemsize, parts
        )
        counts = indices.size, ceil_div(y_rows, tile_rows), ceil_div(row_vectors, slab_vectors)
        items, tiles, slabs, slab = map(Divisor.of, (*counts, slab_vectors))
        sizes = (
            y_rows,
            problem.rows,
            row_vectors,
            outer_stride // width,
            row_stride // width,
            stride,
        )
        layout = GatherLayout(*sizes, items, tiles, slabs, slab, tile_rows, parts)
        if saved is None:
            # A plain gather only moves bits, so one kernel serves all the types of a size.
            bits = np.dtype(f"u{table.itemsize}")
            table, result = (memory.split_elements(array, bits) for array in (table, result))
        Kernel(
            "indexing/gather.cu",
            "gather",
            THREADS,
            T=table.dtype,
            Entry=indices.dtype,
            Index=index_type(y_rows),
            kReduce=int(problem.reduce),
            kWidth=width,
        ).bind(
            device,
            parts * tiles.value * slabs.value,
            THREADS,
            (tile_rows + 1) * LISTED_ROW_BYTES,
            layout=layout,
        )(table, dense.read(indices), saved, result)
