"""The rare copies and conversions that are left to CuPy."""

import numpy as np

from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import Array, DType


def split_elements(array: Array, part: DType) -> Array:
    """The same memory, with each element's smaller parts along a new last axis."""
    shape = *array.shape, array.itemsize // part.itemsize
    return device_of(array).cupy.ndarray(shape, part, array.data, (*array.strides, part.itemsize))


def assign(dest: Array, source: Array) -> None:
    """`dest[...] = source` for arrays of one shape and dtype, aligned or not."""
    recording.abandon()
    if not (is_aligned(dest) and is_aligned(source)):
        dest, source = (split_elements(array, np.dtype(np.uint8)) for array in (dest, source))
    dest[...] = source


def fill(dest: Array, value: float) -> None:
    recording.abandon()
    dest[...] = value


def upload_scalar(device: Device, host: Array) -> Array:
    """By a fill, since a copy from the host may wait for the stream."""
    return device.run(lambda: device.cupy.full((), host[()], host.dtype))
