"""The host's side of kernels_cu/common/layout.cuh. Modes are listed from the slowest on."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._types import Array, Shape

MAX_MODES = 5


def element_strides(array: Array) -> Shape:
    """An axis of length 1 gets 0, so that it broadcasts."""
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple(stride // array.itemsize * (size > 1) for size, stride in pairs)


def merged_modes(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest (extent, stride) pairs that walk through these axes, as in CuTe's coalesce."""
    modes: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size > 1:
            continues = modes and modes[-1][1] == size * stride
            modes.append((modes.pop()[0] * size if continues else size, stride))
    return modes


def merged_stride(shape: Shape, strides: Shape, axes: Sequence[int]) -> int | None:
    """That of the axes merged into one, or None if they do not merge."""
    modes = merged_modes([shape[axis] for axis in axes], [strides[axis] for axis in axes])
    return None if len(modes) > 1 else modes[0][1] if modes else 0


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
