"""Gather and scatter on the GPU. No array may be empty."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._blocks.sort import KeyLayout, KeySource, RadixSort
from cupy_kernels._ops.indexing.problem import Indexing, Reduce, bad_index_error
from cupy_kernels._runtime import memory, recording
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import INT32, INT64, Array, DType, compute_dtype

THREADS = 128
GATHER_UNROLL = 4
SLAB_UNIT_BYTES, SLAB_L2_SHARE, MOST_SLABS = 128, 1 / 4, 4
SCATTER_OCCUPANCY = 10
# That of the segment tree in scatter.cu.
FAN_OUT = 32
# A row reads this many nodes in about the time that another level's launch takes.
MOST_TOP_NODES = 128


@dataclass(frozen=True)
class RowKeys(Instance):
    dtype: DType


class GatherLayout(NamedTuple):
    size: int
    slab_vectors: Divisor
    items: Divisor
    slabs: Divisor
    rows: int
    outer_stride: int
    row_stride: int
    vector_stride: int


class ScatterLayout(NamedTuple):
    outer: int
    row_vectors: Divisor
    items: int
    nodes: int


def _raise_first(function: str, rows: int, arrays: tuple[Array, Array]) -> None:
    positions, indices = arrays
    if device_of(indices).is_capturing():
        raise ValueError(f"{function}: check must be False while a CUDA graph is being captured")
    if (position := int(positions.get().min())) < indices.size:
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


def _orders(table: Array, other: Array, like: Array) -> list[list[int]]:
    """The axis orders to work in, for the two arrays. The parts of complex numbers stay last."""
    if other.ndim != table.ndim:
        return [list(range(as_pairs(array).ndim)) for array in (table, other)]
    return [dense.order_of(like) + [like.ndim] * (like.dtype.kind == "c")] * 2


def _merged_stride(array: Array, axes: Sequence[int]) -> int | None:
    """In elements, if one stride walks through these axes."""
    runs = [(array.shape[a], array.strides[a]) for a in axes if array.shape[a] > 1]
    if any(slow != size * fast for (_, slow), (size, fast) in pairwise(runs)):
        return None
    return runs[-1][1] // array.itemsize if runs else 0


def _slabs(device: Device, row_bytes: int, rows: int, items: int) -> int:
    """Enough for the rows that may be read to fit a part of the L2 cache. A slab is whole lines."""
    wanted = ceil_div(min(rows, items) * row_bytes, int(SLAB_L2_SHARE * device.l2_bytes))
    lines = row_bytes // SLAB_UNIT_BYTES if row_bytes % SLAB_UNIT_BYTES == 0 else 1
    return max(n for n in range(1, min(wanted, MOST_SLABS) + 1) if lines % n == 0)


def gather(problem: Indexing, table: Array, indices: Array, saved: Array, out: Array) -> None:
    """With what `scatter` saved, this is its gradient."""
    order, out_order = _orders(table, out, like=out)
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
        slabs = _slabs(device_of(out), row_size * table.itemsize, problem.rows, indices.size)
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
            Index=index_type(out.size),
            kReduce=int(problem.reduce),
            kWidth=width,
            kUnroll=GATHER_UNROLL,
        ).bind(
            device_of(out),
            ceil_div(out.size // width, THREADS * GATHER_UNROLL),
            THREADS,
            layout=GatherLayout(
                out.size // width,
                Divisor.of(row_size // width // slabs),
                Divisor.of(indices.size),
                Divisor.of(slabs),
                problem.rows,
                outer_stride // width,
                row_stride // width,
                stride,
            ),
        )(table, dense.read(indices), saved, result)


def _sorted_by_row(indices: Array, rows: int) -> tuple[Array, Array]:
    """A KeyedList of the items, and where each row's segment starts in it."""
    device, layout = device_of(indices), KeyLayout(1, 1, Divisor.of(1), indices.size, rows)
    keys = KeySource("indexing/indices.cuh", RowKeys(indices.dtype), dense.read(indices), layout)
    items, offsets = device.empty((1 + indices.size, 2), INT32), device.empty((1 + rows,), INT32)
    RadixSort(keys, items, offsets).run()
    return items, offsets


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
    order, x_order = _orders(table, x, like=x)
    table, x = as_pairs(table), dense.read(as_pairs(x), x_order)
    row_size = prod(table.shape[axis] for axis in order[order.index(problem.axis) + 1 :])
    outer, levels = table.size // (problem.rows * row_size), _level_sizes(indices.size)
    items, offsets = _sorted_by_row(indices, problem.rows)
    tree = device.empty((outer, sum(levels), row_size, 1 + is_extreme), compute_dtype(x.dtype))
    winners = dense.empty(x, table.shape, INT32, order) if saves and is_extreme else None
    with dense.written(table, order) as result:
        width = gcd(row_size, dense.widest_pack(x, result), 4 if is_extreme else 8)
        layout = ScatterLayout(outer, Divisor.of(row_size // width), indices.size, sum(levels))

        def launch(name: str, rows: int, /, *arrays: Array | None, **values: object) -> None:
            Kernel(
                "indexing/scatter.cu",
                name,
                THREADS,
                min(SCATTER_OCCUPANCY // (1 + is_extreme), device.sm_threads // THREADS),
                T=x.dtype,
                Index=index_type(max(x.size, table.size)),
                kReduce=int(problem.reduce),
                kWidth=width,
            ).bind(
                device,
                ceil_div(outer * rows * row_size // width, THREADS),
                THREADS,
                0,
                layout=layout,
                **values,
            )(x, items, *arrays)

        for level, count in enumerate(levels, 1):
            launch("scatter_tree_level", count, tree, count=Divisor.of(count), level=level)
        values = {"rows": Divisor.of(problem.rows), "levels": len(levels)}
        launch("scatter_rows", problem.rows, offsets, tree, result, winners, **values)
    return offsets if saves and problem.reduce is Reduce.MEAN else winners
