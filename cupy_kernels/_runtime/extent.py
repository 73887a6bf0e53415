"""Which addresses a CuPy array covers."""

from math import gcd

from cupy_kernels._types import Array

# The widest access of any kernel, and so all of an address's alignment that a plan may depend on.
PACK_BYTES = 16


def is_aligned(array: Array) -> bool:
    """Whether every element starts at a multiple of its size. Kernels fault on any other."""
    return bool(gcd(array.data.ptr, *array.strides) % array.itemsize == 0)


def extent(array: Array) -> tuple[int, int]:
    """The lowest address of a non-empty array, and the one after its highest."""
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    low = array.data.ptr + sum(span for span in spans if span < 0)
    return low, low + sum(map(abs, spans)) + array.itemsize


def may_overlap(a: Array, b: Array) -> bool:
    """Compare addresses: CuPy's own test misses one buffer that was wrapped twice."""
    (a_low, a_high), (b_low, b_high) = extent(a), extent(b)
    return a.size > 0 and b.size > 0 and a_low < b_high and b_low < a_high
