"""The rare copies and conversions that are left to CuPy."""

from typing import Any

import numpy as np

from cupy_kernels._runtime import keep_alive, recording
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import Array, DType


def split_elements(array: Array, part: DType) -> Array:
    """The same memory, with each element's smaller parts along a new last axis."""
    shape = *array.shape, array.itemsize // part.itemsize
    return device_of(array).cupy.ndarray(shape, part, array.data, (*array.strides, part.itemsize))


def _note(*arrays: Array) -> None:
    """A replay cannot repeat CuPy's work, but a graph can."""
    recording.abandon()
    keep_alive.note(arrays)


def assign(dest: Array, source: Array) -> None:
    """`dest[...] = source` for arrays of one shape and dtype, aligned or not."""
    _note(dest, source)
    if not (is_aligned(dest) and is_aligned(source)):
        dest, source = (split_elements(array, np.dtype(np.uint8)) for array in (dest, source))
    dest[...] = source


def fill(dest: Array, value: float) -> None:
    _note(dest)
    dest[...] = value


def copy(array: Array) -> Array:
    device = device_of(array)
    result = device.run(lambda: device.empty(array.shape, array.dtype))
    device.run(lambda: assign(result, array))
    return result


def convert(array: Array, dtype: DType) -> Array:
    _note(array)
    return device_of(array).run(lambda: array.astype(dtype))


def upload(function: str, device: Device, host: Array) -> Array:
    if host.ndim == 0:
        # Unlike a copy from the host, a fill never waits and can be captured.
        return device.run(lambda: device.cupy.full((), host[()], host.dtype))
    if device.run(device.is_capturing):
        raise ValueError(
            f"{function}: a list cannot be copied to the GPU during graph capture: "
            "make it a CuPy array first"
        )
    return device.run(lambda: device.cupy.asarray(host))


def read_scalar(function: str, array: Array) -> Any:
    """It waits for the current stream."""
    device = device_of(array)
    if device.run(device.is_capturing):
        raise ValueError(
            f"{function}: a 0-d GPU array cannot be read during graph capture: pass a number"
        )
    return array.get().item()
