"""Questions about a CuPy array's bytes, and copies that do not depend on their alignment."""

from math import gcd

from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array


def is_aligned(array: Array) -> bool:
    """Whether every element starts at a multiple of its size. Kernels fault on any other."""
    return bool(gcd(array.data.ptr, *array.strides) % array.itemsize == 0)


def _bounds(array: Array) -> tuple[int, int]:
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    low = array.data.ptr + sum(span for span in spans if span < 0)
    return low, low + sum(map(abs, spans)) + array.itemsize


def may_overlap(a: Array, b: Array) -> bool:
    """Compare addresses: CuPy's own test misses one buffer that was wrapped twice."""
    (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
    return a.size > 0 and b.size > 0 and a_low < b_high and b_low < a_high


def _as_bytes(array: Array) -> Array:
    shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
    return device_of(array).cupy.ndarray(shape, "uint8", array.data, strides)


def assign(dest: Array, source: Array) -> None:
    """`dest[...] = source` for arrays of one shape and dtype, aligned or not."""
    if not (is_aligned(dest) and is_aligned(source)):
        dest, source = _as_bytes(dest), _as_bytes(source)
    dest[...] = source
