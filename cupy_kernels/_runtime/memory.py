"""The rare copies and conversions that are left to CuPy."""

from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import Array


def _as_bytes(array: Array) -> Array:
    shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
    return device_of(array).cupy.ndarray(shape, "uint8", array.data, strides)


def assign(dest: Array, source: Array) -> None:
    """`dest[...] = source` for arrays of one shape and dtype, aligned or not."""
    recording.abandon()
    if not (is_aligned(dest) and is_aligned(source)):
        dest, source = _as_bytes(dest), _as_bytes(source)
    dest[...] = source


def clear(dest: Array) -> None:
    recording.abandon()
    dest[...] = 0
