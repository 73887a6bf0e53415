"""The host's side of kernels_cu/common/grid.cuh."""

from typing import NamedTuple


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
        """Division by multiplication (Granlund and Montgomery), exact for indices below 2^31."""
        shift = (cols - 1).bit_length()
        return cls(rows, cols, (2**32 * (2**shift - cols)) // cols + 1, shift)
