"""Sampling at a grid's points."""

from math import prod
from typing import NamedTuple

from cupy_kernels._types import Shape

PADDINGS = "zeros", "border", "reflection"
# In one image. The gradient's sort numbers both in 32 bits.
MOST_POINTS = 2**30
MOST_KEYS = 2**31 - 2**10


class Sampling(NamedTuple):
    is_linear: bool
    padding: str
    aligns_corners: bool


def key_count(sizes: Shape) -> int:
    """The places that a point's first corner can have: the cells, and one more before each axis."""
    return prod(size + 1 for size in sizes)
