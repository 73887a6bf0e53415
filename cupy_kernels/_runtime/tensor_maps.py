"""Describing an array to Hopper's copy engine, through the driver, since CuPy has no binding.

A description holds the array's address, so it is made at launch and kept for recent addresses.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array, Shape

MAP_BYTES = 128
ROW_BYTES = 128
RECENT_ADDRESSES = 32

# The driver's numbers. As "tf32", float32 is rounded on its way to shared memory.
_KINDS = {"float16": 6, "float32": 7, "bfloat16": 9, "tf32": 11}
# Not interleaved, shuffled in rows of 128 bytes, fetched by 128 bytes, and padded with zeros.
_STYLE = 0, 3, 2, 0


class Windows(NamedTuple):
    """On each axis, corners go by `strides` from cell `lows` to `highs` past the last cell."""

    lows: Shape
    highs: Shape
    strides: Shape


class TensorMap(NamedTuple):
    """Axes are listed from the contiguous one on, and `strides` are the bytes of the others.

    A box is `height` rows of 128 bytes. They are consecutive `windows`, or else lie along `axis`.
    """

    kind: str
    shape: Shape
    strides: Shape
    height: int
    axis: int = 1
    windows: Windows | None = None
    offset: int = 0


@cache
def driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _array(c_type: Any, numbers: Sequence[int]) -> Any:
    return (c_type * len(numbers))(*numbers)


def _encode(description: TensorMap, address: int) -> bytes:
    kind, shape, strides, height, axis, windows, offset = description
    width = ROW_BYTES // (2 if kind.endswith("16") else 4)
    if windows is None:
        encode, steps = driver().cuTensorMapEncodeTiled, [1] * len(shape)
        box = [_array(ctypes.c_uint32, [width, *steps[1:axis], height, *steps[axis + 1 :]])]
    else:
        encode, steps = driver().cuTensorMapEncodeIm2col, [1, *windows.strides, 1]
        box = [*(_array(ctypes.c_int, corner) for corner in windows[:2]), width, height]
    memory = ctypes.create_string_buffer(2 * MAP_BYTES)
    start = -ctypes.addressof(memory) % MAP_BYTES
    status = encode(
        ctypes.byref(memory, start),
        _KINDS[kind],
        len(shape),
        ctypes.c_void_p(address + offset),
        _array(ctypes.c_uint64, shape),
        _array(ctypes.c_uint64, strides),
        *box,
        _array(ctypes.c_uint32, steps),
        *_STYLE,
    )
    if status:
        raise RuntimeError(f"the CUDA driver refuses {description}, with error {status}")
    return memory.raw[start : start + MAP_BYTES]


def encoder(device: Device, maps: Sequence[TensorMap], count: int) -> Callable[[Array], object]:
    """What turns an array into a kernel's `TensorMaps<count>`. The spare ones are zeros."""

    @lru_cache(maxsize=RECENT_ADDRESSES)
    def at(address: int) -> object:
        # The driver needs a context, which a thread that has launched nothing yet lacks.
        device.cupy.cuda.runtime.setDevice(device.id)
        encoded = b"".join(_encode(description, address) for description in maps)
        return np.void(encoded.ljust(count * MAP_BYTES, b"\0"))

    return lambda array: at(array.data.ptr)
