"""Cross-entropy."""

from typing import NamedTuple


class CrossEntropy(NamedTuple):
    """Labels from 0 up to `classes` are in range. `reduction` is "mean", "sum" or "none"."""

    classes: int
    ignore_index: int
    reduction: str
