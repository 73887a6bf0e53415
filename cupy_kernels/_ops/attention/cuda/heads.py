"""Arrays of heads as the kernels take them: where they lie if possible, or else in a copy."""

from collections.abc import Iterator
from contextlib import contextmanager

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._blocks.layout import element_strides
from cupy_kernels._blocks.reduce import sum_over
from cupy_kernels._ops.attention.cuda.params import batch_modes
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.tensor_maps import TensorMap
from cupy_kernels._types import Array, Shape, compute_dtype, name_of


def padded_shape(array: Array) -> Shape:
    """With rows of whole packs."""
    return *array.shape[:-1], round_up(max(array.shape[-1], 1), PACK_BYTES // array.itemsize)


def has_packs(array: Array) -> bool:
    """Whether both cp.async and TMA can load it."""
    *strides, row, col = element_strides(array)
    offsets = array.data.ptr, *(stride * array.itemsize for stride in (*strides, row))
    return (
        array.shape == padded_shape(array)
        and col == 1
        and (row > 0 or array.shape[-2] == 1)
        and all(offset >= 0 and offset % PACK_BYTES == 0 for offset in offsets)
        and len(batch_modes(array)) == 2
    )


def readable(array: Array) -> Array:
    if has_packs(array):
        return array
    copy = device_of(array).empty(padded_shape(array), array.dtype)
    if copy.shape != array.shape:
        memory.fill(copy, 0)
    if array.size:
        dense.copy(array, copy[..., : array.shape[-1]])
    return copy


@contextmanager
def writable(array: Array) -> Iterator[Array]:
    if has_packs(array):
        yield array
        return
    yield (stand_in := device_of(array).empty(padded_shape(array), array.dtype))
    dense.copy(stand_in[..., : array.shape[-1]], array)


def empty_partials(result: Array, splits: int) -> Array:
    return device_of(result).empty((splits, *padded_shape(result)), compute_dtype(result.dtype))


@contextmanager
def summed_over_splits(array: Array | None, splits: int) -> Iterator[Array]:
    """Where the splits write a gradient, along a new first axis."""
    if array is None:
        yield None
    elif splits == 1:
        with writable(array) as result:
            yield result[None]
    else:
        yield (partials := empty_partials(array, splits))
        with writable(array) as result, dense.written(result) as sums:
            sum_over(partials, [0], range(partials.ndim), sums)


def with_group_as_queries(array: Array | None, group: int) -> Array:
    """From (..., heads, 1, n) to (..., heads / group, group, n). Broadcast heads stay so."""
    if array is None or array.shape[-3] == 1:
        return array
    (*batch, heads, _, cols), (*batch_strides, head, _, col) = array.shape, array.strides
    shape, strides = (
        (*batch, heads // group, group, cols),
        (*batch_strides, head * group, head, col),
    )
    return device_of(array).cupy.ndarray(shape, array.dtype, array.data, strides)


def tensor_map(array: Array, box_rows: int) -> TensorMap:
    """See tma_load_tile."""
    head, row, _ = zip(array.shape[-3:], element_strides(array)[-3:], strict=True)
    modes = row, head, *reversed(batch_modes(array))
    shape = array.shape[-1], *(size if stride else 1 for size, stride in modes)
    strides = tuple(stride * array.itemsize or PACK_BYTES for _, stride in modes)
    return TensorMap(name_of(array.dtype), shape, strides, box_rows)
