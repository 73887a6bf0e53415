"""The host's side of kernels_cu/common/layout.cuh. Modes are listed from the slowest on."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor

MAX_MODES = 5


class LayoutShape(NamedTuple):
    size: int
    divisors: tuple[Divisor, ...]

    @classmethod
    def of(cls, shape: Sequence[int]) -> "LayoutShape":
        products = [*accumulate(shape[:0:-1], mul), *[1] * (MAX_MODES - len(shape))]
        return cls(prod(shape), tuple(map(Divisor.of, products)))


class LayoutStrides(NamedTuple):
    start: int
    factors: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> "LayoutStrides":
        """For an offset of `start`, plus each coordinate times its stride."""
        carries = [*map(mul, shape[1:], strides[1:]), 0]
        factors = [(stride - carry) % 2**64 for stride, carry in zip(strides, carries, strict=True)]
        return cls(start % 2**64, (*factors[::-1], *[0] * (MAX_MODES - len(shape))))
