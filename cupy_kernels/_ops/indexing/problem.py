"""What gather and scatter share."""

from enum import IntEnum
from typing import NamedTuple


class Reduce(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2
    MIN = 3


class Indexing(NamedTuple):
    """The table has `rows` along `axis`, where the other array has the axes of the indices.

    `gather` reads the table and `scatter` writes it.
    """

    axis: int
    rows: int
    reduce: Reduce = Reduce.SUM


def bad_index_error(function: str, position: int, index: int, rows: int) -> IndexError:
    return IndexError(
        f"{function}: indices.flat[{position}] is {index}, which is out of range for {rows} rows"
    )
