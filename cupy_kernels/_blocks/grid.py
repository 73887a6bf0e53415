"""The host's side of kernels_cu/common/grid.cuh."""

from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor


class Point(NamedTuple):
    row: int
    col: int


class Grid(NamedTuple):
    rows: int
    cols: int
    multiplier: int
    shift: int

    @classmethod
    def of(cls, rows: int, cols: int) -> "Grid":
        by = Divisor.of(cols)
        return cls(rows, cols, by.multiplier, by.shift)
