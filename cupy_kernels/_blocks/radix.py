"""The host's side of kernels_cu/common/radix.cuh. Digits are listed from the slowest on."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor

MOST_DIGITS = 5


class Radix(NamedTuple):
    count: int  # type: ignore[assignment]
    weights: tuple[Divisor, ...]

    @classmethod
    def of(cls, bases: Sequence[int]) -> "Radix":
        weights = [*accumulate(bases[:0:-1], mul), *[1] * (MOST_DIGITS - len(bases))]
        return cls(prod(bases), tuple(map(Divisor.of, weights)))


class Linear(NamedTuple):
    start: int
    factors: tuple[int, ...]

    @classmethod
    def of(cls, bases: Sequence[int], steps: Sequence[int], start: int = 0) -> "Linear":
        """`start`, plus each digit times its step."""
        carried = [*map(mul, bases[1:], steps[1:]), 0]
        factors = [(step - carry) % 2**64 for step, carry in zip(steps, carried, strict=True)]
        return cls(start % 2**64, (*factors[::-1], *[0] * (MOST_DIGITS - len(bases))))
