"""Encoding TMA descriptors through the driver.

A tensor map holds its array's address, so it is encoded at launch and kept for recent addresses.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._runtime import setup
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array, Shape

MAP_BYTES = 128
# The width of a box, and of its swizzle.
ROW_BYTES = 128
RECENT_ADDRESSES = 32

# As "tf32", float32 is rounded on its way to shared memory.
_DATA_TYPES = {
    "float16": "FLOAT16",
    "bfloat16": "BFLOAT16",
    "float32": "FLOAT32",
    "tf32": "TFLOAT32",
}


class Im2colBox(NamedTuple):
    """The pixel box: its corners are offsets from the image's first and last pixel on each axis."""

    lower: Shape
    upper: Shape
    traversal_strides: Shape


class TensorMap(NamedTuple):
    """Axes are listed from the contiguous one on, and `strides` are the bytes of the others.

    A box is `rows` rows of 128 bytes. They are `im2col` pixels, or else lie along `axis`.
    """

    data_type: str
    shape: Shape
    strides: Shape
    rows: int
    axis: int = 1
    im2col: Im2colBox | None = None
    offset: int = 0


def _encoding(description: TensorMap) -> Callable[[int], bytes]:
    """What encodes the map for an address. Converting its arguments is the slow part."""
    driver = setup.library("cuda.bindings.driver")
    kind, shape, strides, rows, axis, im2col, offset = description
    width, steps = ROW_BYTES // (2 if kind.endswith("16") else 4), [1] * len(shape)
    box: list[Any]
    if im2col is None:
        encode, sizes = driver.cuTensorMapEncodeTiled, [width, *steps[1:]]
        sizes[axis] = rows
        box = [list(map(driver.cuuint32_t, sizes))]
    else:
        encode, steps = driver.cuTensorMapEncodeIm2col, [1, *im2col.traversal_strides, 1]
        box = [list(im2col.lower), list(im2col.upper), width, rows]
    data_type = getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_DATA_TYPES[kind]}")
    layout = (
        list(map(driver.cuuint64_t, shape)),
        list(map(driver.cuuint64_t, strides)),
        *box,
        list(map(driver.cuuint32_t, steps)),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )

    def at(address: int) -> bytes:
        status, tensor_map = encode(data_type, len(shape), address + offset, *layout)
        if status:
            raise RuntimeError(f"the CUDA driver refuses {description}: {status!r}")
        return ctypes.string_at(tensor_map.getPtr(), MAP_BYTES)

    return at


def encoder(device: Device, maps: Sequence[TensorMap], count: int) -> Callable[[Array], object]:
    """What turns an array into a kernel's `TensorMaps<count>`. The spare ones are zeros."""
    encodings = list(map(_encoding, maps))

    @lru_cache(maxsize=RECENT_ADDRESSES)
    def at(address: int) -> object:
        # The driver needs a context, which a thread that has launched nothing yet lacks.
        device.cupy.cuda.runtime.setDevice(device.id)
        encoded = b"".join(encode(address) for encode in encodings)
        return np.void(encoded.ljust(count * MAP_BYTES, b"\0"))

    return lambda array: at(array.data.ptr)
