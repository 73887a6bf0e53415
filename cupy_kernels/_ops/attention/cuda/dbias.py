"""The host's side of kernels_cu/attention/dbias.cu."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides, element_strides
from cupy_kernels._blocks.reduce import sum_over
from cupy_kernels._ops.attention.cuda.config import AttentionPass
from cupy_kernels._ops.attention.cuda.launcher import Launcher
from cupy_kernels._ops.attention.cuda.plan import slots_of, splits_to_fill
from cupy_kernels._types import Array, Shape

LEAST_SPLIT_TERMS = 4


class HeadModes(NamedTuple):
    shape: LayoutShape
    heads: LayoutStrides

    @classmethod
    def of(cls, extents: Sequence[int], heads: Shape) -> "HeadModes":
        strides = [prod(heads[axis + 1 :]) for axis in range(len(heads))]
        return cls(LayoutShape.of(extents), LayoutStrides.of(extents, strides))


class DbiasParams(NamedTuple):
    key_tiles: Divisor
    query_tiles: Divisor
    splits: Divisor
    kept: HeadModes
    summed: HeadModes
    summed_query_tiles: Divisor
    matrices: LayoutStrides
    split_stride: int
    query_stride: int
    key_stride: int


def run(launcher: Launcher, dy: Array, statistics: Array, dbias: Array) -> None:
    """`dbias` has all the keys."""
    plan, (q, k, v, *_) = launcher.plan(AttentionPass.DBIAS), launcher.inputs
    (*kept, rows, keys), config, queries = dbias.shape, plan.config, launcher.sizes.queries
    summed = [all_heads // own for all_heads, own in zip(q.shape[:-2], kept, strict=True)]
    key_tiles, query_tiles = ceil_div(keys, config.n), ceil_div(rows, config.m)
    summed_query_tiles = ceil_div(queries, config.m) if rows < queries else 1
    tiles, terms = prod(kept) * query_tiles * key_tiles, prod(summed) * summed_query_tiles
    slots = slots_of(launcher.device, config, is_sm90=False)
    splits = splits_to_fill(slots, tiles, terms, LEAST_SPLIT_TERMS)

    is_direct = splits == 1 and rows == queries
    partial_shape = splits, *kept, rows if rows == queries else min(queries, config.m), keys
    result = dbias[None] if is_direct else launcher.device.empty(partial_shape, launcher.real)
    split_stride, *matrix_strides, query_stride, key_stride = element_strides(result)
    launcher.launch(
        "dbias",
        "attention_dbias",
        plan._replace(blocks=tiles * splits),
        result.dtype,
        (q, dy, k, v, statistics, result),
        params=launcher.params(plan, (q, dy), (k, v)),
        sum=DbiasParams(
            Divisor.of(key_tiles),
            Divisor.of(query_tiles),
            Divisor.of(splits),
            HeadModes.of(kept, q.shape[:-2]),
            HeadModes.of(summed, q.shape[:-2]),
            Divisor.of(summed_query_tiles),
            LayoutStrides.of(kept, matrix_strides),
            split_stride,
            query_stride,
            key_stride,
        ),
    )
    if not is_direct:
        axes = [0] if rows == queries else [0, result.ndim - 2]
        with dense.written(dbias) as sums:
            sum_over(result, axes, range(result.ndim), sums)
