"""Arrays for kernels that need them without gaps, and with their axes in a given order.

An order lists the axes from the slowest in memory to the fastest.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import gcd, prod

from cupy_kernels._blocks import matrix_copy, warp_tile
from cupy_kernels._blocks.activations import kernel
from cupy_kernels._blocks.activations.problem import IDENTITY, Blend
from cupy_kernels._blocks.divisor import MOST_SHORT_INDEX
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES, allocate_in_order, is_aligned, memory_order
from cupy_kernels._types import FLOAT32, FLOAT_NAMES, Array, DType, Shape, name_of


def order_of(array: Array) -> list[int]:
    return list(memory_order(array.shape, array.strides) or range(array.ndim))


def fastest_axis(array: Array) -> int | None:
    """Among those longer than 1."""
    return next((axis for axis in reversed(order_of(array)) if array.shape[axis] > 1), None)


def channels_last(array: Array) -> list[int]:
    return [0, *range(2, array.ndim), 1]


def image_order(x: Array) -> list[int]:
    """Channels-last, if channels are the fastest axis, and otherwise C order."""
    return channels_last(x) if fastest_axis(x) == 1 else list(range(x.ndim))


def is_dense(array: Array, order: Sequence[int]) -> bool:
    stride = array.itemsize
    for axis in reversed(order):
        if array.shape[axis] > 1 and array.strides[axis] != stride:
            return False
        stride *= array.shape[axis]
    return True


def empty(like: Array, shape: Shape, dtype: DType, order: Sequence[int]) -> Array:
    """A new array on the device of `like`."""
    return allocate_in_order(device_of(like).empty, shape, dtype, order)


def start_of(buffer: Array, *shape: int) -> Array:
    """The first elements of a contiguous buffer, in another shape."""
    return buffer.reshape(-1)[: prod(shape)].reshape(shape)


def _as_transposes(source: Array, dest: Array) -> tuple[Array, Array] | None:
    """The two as batches of matrices, if one's are the other's transposes and can fill tiles."""
    before, after = ([a for a in order_of(x) if x.shape[a] > 1] for x in (source, dest))
    is_permuted = source.shape == dest.shape and before != after
    if not (is_permuted and is_dense(source, before) and is_dense(dest, after)):
        return None
    start = next(i for i, axis in enumerate(before) if axis != after[i])
    turn = before.index(after[start])
    groups = before[:start], before[start:turn], before[turn:]
    images, rows, cols = (prod(source.shape[axis] for axis in group) for group in groups)
    is_tiled = min(rows, cols) >= warp_tile.WARP_TILE // 4 and max(rows, cols) <= MOST_SHORT_INDEX
    if not is_tiled or after != groups[0] + groups[2] + groups[1]:
        return None
    matrices = device_of(dest).cupy.ndarray
    transposed = matrices((images, cols, rows), dest.dtype, dest.data).transpose(0, 2, 1)
    return matrices((images, rows, cols), source.dtype, source.data), transposed


def copy(source: Array, dest: Array, scale: float = 1.0) -> None:
    """`source` overlaps nothing. Aligned arrays of real floats may broadcast, take a scale, and go
    between float32 and a half type.
    """
    if not (name_of(dest.dtype) in FLOAT_NAMES and is_aligned(source) and is_aligned(dest)):
        memory.assign(dest, source)
    elif matrices := _as_transposes(source, dest):
        matrix_copy.copy(device_of(dest), *matrices, scale)
    else:
        kernel.launch(
            IDENTITY, Pass.VALUE, Blend(None if scale == 1 else scale), source, None, dest
        )


def add(source: Array, dest: Array, scale: float = 1.0) -> None:
    """`dest += scale * source`, for aligned arrays of real floats."""
    kernel.launch(IDENTITY, Pass.VALUE, Blend(scale, 1), source, None, dest)


def _stand_in(array: Array | None, order: Sequence[int] | None) -> Array:
    if array is None:
        return None
    order = order or range(array.ndim)
    return array if is_dense(array, order) else empty(array, array.shape, array.dtype, order)


def read(array: Array | None, order: Sequence[int] | None = None) -> Array:
    """`array`, or a dense copy of it. The default is C order."""
    if (result := _stand_in(array, order)) is not array:
        copy(array, result)
    return result


def read_aligned(array: Array, order: Sequence[int]) -> Array:
    """As `read`, but the result also starts at a multiple of 16 bytes."""
    if is_dense(array, order) and array.data.ptr % PACK_BYTES == 0:
        return array
    copy(array, result := empty(array, array.shape, array.dtype, order))
    return result


def converted(array: Array, dtype: DType) -> Array:
    """Between float32 and a half type, unless the array already has that dtype."""
    if array.dtype == dtype:
        return array
    copy(array, result := empty(array, array.shape, dtype, order_of(array)))
    return result


def rounded(array: Array, dtype: DType) -> Array:
    """A float32 array as a half type, if `dtype` is one. Any other array as it is."""
    return converted(array, dtype) if array.dtype == FLOAT32 and dtype.itemsize == 2 else array


@contextmanager
def written(array: Array | None, order: Sequence[int] | None = None) -> Iterator[Array]:
    """`array`, or a dense stand-in that is then copied to it."""
    yield (result := _stand_in(array, order))
    if result is not array:
        copy(result, array)


def widest_pack(*arrays: Array | None) -> int:
    """The most elements that one access may take, given where arrays of one dtype start."""
    given = [array for array in arrays if array is not None]
    return int(gcd(PACK_BYTES, *(array.data.ptr for array in given)) // given[0].itemsize)
