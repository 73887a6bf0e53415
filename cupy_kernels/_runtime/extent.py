"""Which addresses an array covers, and in what order."""

from collections.abc import Callable, Sequence
from math import gcd, prod
from typing import NamedTuple

from cupy_kernels._types import Array, DType, Shape

# The widest access of any kernel, and so all of an address's alignment that a plan may depend on.
PACK_BYTES = 16
# Of the L1 and L2 caches.
LINE_BYTES = 128


class Form(NamedTuple):
    """Stands in for an array where only its layout and dtype matter."""

    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize


def is_aligned(array: Array) -> bool:
    """Whether every element starts at a multiple of its size. Kernels fault on any other."""
    return bool(gcd(array.data.ptr, *array.strides) % array.itemsize == 0)


def memory_order(shape: Shape, strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """An array's axes from slowest to fastest, or None for C order.

    Broadcast axes and axes of length 1 say nothing about the order, and keep their places.
    """
    if sorted(strides, key=abs, reverse=True) == list(strides):
        return None
    telling = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    ranked = sorted(telling, key=lambda axis: -abs(strides[axis]))
    if ranked == telling:
        return None
    moved = dict(zip(telling, ranked, strict=True))
    return tuple(moved.get(axis, axis) for axis in range(len(shape)))


def result_order(shape: Shape, strides: tuple[int, ...], itemsize: int) -> tuple[int, ...] | None:
    """`memory_order`, for a result in which axes of length 1 may be longer.

    Their strides still show whether the array was made as channels-last.
    """
    if len(shape) > 2 and 1 in shape[1:]:
        last = 0, *range(2, len(shape)), 1
        dense = {a: itemsize * prod(shape[b] for b in last[i + 1 :]) for i, a in enumerate(last)}
        if prod(shape[1:]) > 1 and all(strides[axis] == dense[axis] for axis in last[1:]):
            return last
    return memory_order(shape, strides)


def allocate_in_order(
    allocate: Callable[[Shape, DType], Array], shape: Shape, dtype: DType, order: Sequence[int]
) -> Array:
    """A dense array whose axes lie in memory in `order`, the slowest first."""
    array = allocate(tuple(shape[axis] for axis in order), dtype)
    return array.transpose([order.index(axis) for axis in range(len(order))])


def extent(array: Array) -> tuple[int, int]:
    """The lowest address of a non-empty array, and the one after its highest."""
    if array.flags.c_contiguous:
        return array.data.ptr, array.data.ptr + array.nbytes
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    low = array.data.ptr + sum(span for span in spans if span < 0)
    return low, low + sum(map(abs, spans)) + array.itemsize


def may_overlap(a: Array, b: Array) -> bool:
    """Compare addresses: CuPy's own test misses one buffer that was wrapped twice."""
    (a_low, a_high), (b_low, b_high) = extent(a), extent(b)
    return a.size > 0 and b.size > 0 and a_low < b_high and b_low < a_high
