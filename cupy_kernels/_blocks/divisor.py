"""The host's side of kernels_cu/common/divisor.cuh."""

from typing import NamedTuple

from cupy_kernels._types import INT32, INT64, DType

# Kernels count up to here in 32 bits, which leaves room for the threads past the end.
MOST_SHORT_INDEX = 2**30


class Divisor(NamedTuple):
    value: int
    long_multiplier: int
    multiplier: int
    shift: int

    @classmethod
    def of(cls, value: int) -> "Divisor":
        """Granlund and Montgomery's method, exact for indices below 2^63 and 2^31."""
        shift = (value - 1).bit_length()
        gap = (1 << shift) - value
        # A larger divisor needs long indices, and its short multiplier could overflow.
        short = (gap << 32) // value + 1 if shift <= 32 else 0
        return cls(value, (gap << 64) // value + 1, short, shift)


def index_type(largest: int) -> DType:
    return INT32 if largest <= MOST_SHORT_INDEX else INT64


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def evened(count: int, most: int) -> int:
    """The smallest share that covers `count` in as few shares as `most` does."""
    return ceil_div(count, ceil_div(count, most))


def ceil_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def floor_power_of_two(count: int) -> int:
    return 1 << count.bit_length() - 1
