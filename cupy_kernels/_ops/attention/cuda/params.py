"""The host's side of kernels_cu/attention/params.cuh."""

from collections.abc import Sequence
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.gemm.matrices import BatchStrides
from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides, element_strides, merged_modes
from cupy_kernels._types import Array, Shape


def batch_modes(array: Array) -> list[tuple[int, int]]:
    """The extent and stride of each, and at least two."""
    modes = merged_modes(array.shape[:-3], element_strides(array)[:-3])
    return [(1, 0)] * (2 - len(modes)) + modes


class HeadStrides(NamedTuple):
    batch: BatchStrides = BatchStrides(Divisor.of(1), 0, 0)
    head: int = 0
    row: int = 0

    @classmethod
    def of(cls, array: Array | None) -> "HeadStrides":
        if array is None:
            return cls()
        (_, outer), (inner_size, inner) = batch_modes(array)
        batch = BatchStrides(Divisor.of(inner_size), outer, inner)
        return cls(batch, *element_strides(array)[-3:-1])


class LogitStrides(NamedTuple):
    batch: LayoutStrides
    head: int
    query: int
    key: int

    @classmethod
    def of(cls, array: Array | None, batch: Shape) -> "LogitStrides":
        *outer, head, query, key = (0,) * 3 if array is None else element_strides(array)
        return cls(LayoutStrides.of(batch, outer or (0,) * len(batch)), head, query, key)


class AttentionShape(NamedTuple):
    batch: LayoutShape
    heads: Divisor
    group: Divisor
    queries: int
    keys: int
    dims: tuple[int, int]
    diagonal: int


class Schedule(NamedTuple):
    row_tiles: Divisor
    splits: Divisor
    heads: Divisor
    work_tiles: int
    span: int


class AttentionScalars(NamedTuple):
    scale: float
    scale_log2: float
    dropout: float = 0.0
    dropout_scale: float = 1.0


class AttentionParams(NamedTuple):
    shape: AttentionShape
    schedule: Schedule
    resident: Sequence[HeadStrides]
    streamed: Sequence[HeadStrides]
    results: Sequence[HeadStrides]
    split_strides: Sequence[int]
    mask: LogitStrides
    bias: LogitStrides
    seed: int
    first_draw: int
    padded_queries: int
