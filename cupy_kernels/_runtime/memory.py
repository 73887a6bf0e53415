"""The rare copies and conversions that are left to CuPy."""

from functools import partial
from typing import Any

from cupy_kernels._runtime import keep_alive, recording
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import UINT8, Array, DType


def split_elements(array: Array, part: DType) -> Array:
    """The same memory, with each element's smaller parts along a new last axis."""
    shape = *array.shape, array.itemsize // part.itemsize
    return device_of(array).cupy.ndarray(shape, part, array.data, (*array.strides, part.itemsize))


def _assign(arrays: tuple[Array, Array]) -> None:
    dest, source = arrays
    dest[...] = source


def _fill(value: complex, dest: Array) -> None:
    dest[...] = value


def assign(dest: Array, source: Array) -> None:
    """`dest[...] = source` for arrays of one shape. Unaligned ones must share their dtype."""
    keep_alive.note((dest, source))
    if not (is_aligned(dest) and is_aligned(source)):
        dest, source = (split_elements(array, UINT8) for array in (dest, source))
    recording.perform(_assign, dest, source, writes=dest)


def fill(dest: Array, value: complex) -> None:
    keep_alive.note((dest,))
    recording.perform(partial(_fill, value), dest, writes=dest)


def _clear(dest: Array) -> None:
    dest.data.memset_async(0, dest.nbytes)


def clear(dest: Array) -> None:
    """`dest` has no gaps, and no negative strides."""
    keep_alive.note((dest,))
    recording.perform(_clear, dest, writes=dest)


def convert(array: Array, dtype: DType) -> Array:
    keep_alive.note((array,))
    recording.abandon()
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


def read_check(function: str, findings: Array) -> Array:
    """What a kernel that checked indices wrote. It waits for the current stream."""
    if device_of(findings).is_capturing():
        raise ValueError(f"{function}: check must be False while a CUDA graph is being captured")
    return findings.get()


def read_scalar(function: str, array: Array) -> Any:
    """It waits for the current stream."""
    device = device_of(array)
    if device.run(device.is_capturing):
        raise ValueError(
            f"{function}: a 0-d GPU array cannot be read during graph capture: pass a number"
        )
    recording.abandon()
    return array.get().item()
