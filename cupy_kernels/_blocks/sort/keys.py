"""The host's side of kernels_cu/common/sort/keys.cuh."""

from dataclasses import dataclass
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import Array, DType


class KeyLayout(NamedTuple):
    row_stride: int
    col_stride: int
    cols: Divisor
    rows: int
    key_count: int

    @property
    def items(self) -> int:
        return self.rows * self.cols.value


class KeySource(NamedTuple):
    """The class template `keys`, which `header` defines, computes the keys from `data`."""

    header: str
    keys: Instance
    data: Array
    layout: KeyLayout


@dataclass(frozen=True)
class IndexKeys(Instance):
    dtype: DType


def index_keys(indices: Array, key_count: int) -> KeySource:
    """For a vector or a matrix of any strides. Indices outside [0, key_count) are dropped."""
    matrix = indices if indices.ndim == 2 else indices[:, None]
    rows, cols = matrix.shape
    row_stride, col_stride = (stride // matrix.itemsize for stride in matrix.strides)
    layout = KeyLayout(row_stride, col_stride, Divisor.of(cols), rows, key_count)
    return KeySource("common/sort/keys.cuh", IndexKeys(indices.dtype), indices, layout)
