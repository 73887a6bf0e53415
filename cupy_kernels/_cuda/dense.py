"""Arrays for kernels that need them without gaps, and with their axes in a given order.

An order lists the axes from the slowest in memory to the fastest.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import gcd

from cupy_kernels._cuda import elementwise
from cupy_kernels._problems.elementwise import Activation, Blend, Pass
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES, memory_order
from cupy_kernels._types import Array, DType, Shape


def order_of(array: Array) -> list[int]:
    return list(memory_order(array.shape, array.strides) or range(array.ndim))


def is_dense(array: Array, order: Sequence[int]) -> bool:
    stride = array.itemsize
    for axis in reversed(order):
        if array.shape[axis] > 1 and array.strides[axis] != stride:
            return False
        stride *= array.shape[axis]
    return True


def empty(like: Array, shape: Shape, dtype: DType, order: Sequence[int]) -> Array:
    """A new array on the device of `like`."""
    array = device_of(like).empty(tuple(shape[axis] for axis in order), dtype)
    return array.transpose([order.index(axis) for axis in range(len(order))])


def copy(source: Array, dest: Array, scale: float = 1.0) -> None:
    """Unlike CuPy's copies, this one can be replayed. `source` broadcasts."""
    elementwise.activation(Activation("identity"), Pass.VALUE, Blend(scale), source, None, dest)


def read(array: Array | None, order: Sequence[int]) -> Array:
    """`array`, or a dense copy of it."""
    if array is None or is_dense(array, order):
        return array
    copy(array, result := empty(array, array.shape, array.dtype, order))
    return result


@contextmanager
def written(array: Array | None, order: Sequence[int]) -> Iterator[Array]:
    """`array`, or a dense stand-in that is then copied to it."""
    if array is None or is_dense(array, order):
        yield array
    else:
        yield (result := empty(array, array.shape, array.dtype, order))
        copy(result, array)


def widest_pack(*arrays: Array | None) -> int:
    """The most elements that one access may take, given where arrays of one dtype start."""
    given = [array for array in arrays if array is not None]
    return int(gcd(PACK_BYTES, *(array.data.ptr for array in given)) // given[0].itemsize)
