"""What the core does to arrays, for NumPy and CuPy alike. A GPU array's device must be current."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._runtime import extent, foreign, memory, replay
from cupy_kernels._runtime.device import Device, device_of, is_device_array
from cupy_kernels._types import Array, DType, Shape


def place_of(array: Array) -> Device | None:
    """None is the host."""
    return device_of(array) if is_device_array(array) else None


def run_on(place: Device | None, work: Callable[[], Array]) -> Array:
    """With that device current, unless it is the host."""
    return place.run(work) if place else work()


def placeholder(shape: Shape, dtype: DType) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def empty(device: Device | None, shape: Shape, dtype: DType, like: Array | None = None) -> Array:
    """A dense array whose axes lie in memory in the same order as those of `like`."""
    allocate: Any = np.empty if device is None else device.empty
    order = None if like is None else extent.result_order(like.shape, like.strides, like.itemsize)
    if order is None:
        return allocate(shape, dtype)
    return extent.allocate_in_order(allocate, shape, dtype, order)


def assign(dest: Array, source: Array) -> None:
    if is_device_array(dest):
        dense.copy(source, dest)
    else:
        dest[...] = source


def add_to(dest: Array, source: Array) -> None:
    """Both are aligned."""
    if is_device_array(dest):
        dense.add(as_pairs(source), as_pairs(dest))
    else:
        dest += source


def fill(dest: Array, value: float) -> None:
    if is_device_array(dest):
        memory.fill(dest, value)
    else:
        dest[...] = value


def copy(array: Array) -> Array:
    assign(result := empty(place_of(array), array.shape, array.dtype, array), array)
    return result


def _copies(arrays: Sequence[Array], _: object) -> list[Array]:
    return [copy(arrays[0])]


def snapshot(value: Any) -> Any:
    """A copy of any library's array, on its own device. Anything else as it is."""
    if is_device_array(value):
        return replay.replayed(_copies, (), (value,))[0]
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if not foreign.is_foreign(value):
        return value
    with foreign.borrowed("grad", [value]) as (view,):
        return snapshot(view)


def converted(array: Array, dtype: DType) -> Array:
    return memory.convert(array, dtype) if is_device_array(array) else array.astype(dtype)


def may_overlap(a: Array, b: Array) -> bool:
    return extent.may_overlap(a, b) if is_device_array(a) else np.may_share_memory(a, b)


def overlaps_itself(array: Array) -> bool:
    """Whether two indices may name the same bytes, as in a broadcast view."""
    covered = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < covered:
            return bool(array.size)
        covered += stride * (size - 1)
    return False
