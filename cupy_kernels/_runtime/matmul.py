"""Batched matrix products."""

from functools import partial

import numpy as np

from cupy_kernels._runtime import recording, setup
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
# Values of cudaDataType, by NumPy's type character. "E" is bfloat16.
_CUDA_TYPES = {"f": 0, "e": 2, "E": 14}


def matmul(device: Device, a: Array, b: Array, out: Array, tf32: bool) -> None:
    """`out[i] = a[i] @ b[i]` for three 3-D arrays of one dtype whose rows are contiguous."""
    if tf32 and a.itemsize < 8:
        multiply = partial(_tensor_core_batch, device)
    else:
        multiply = partial(_one_by_one if a.itemsize == 2 else _batch, device)
    try:
        multiply((a, b, out))
    except ImportError as error:
        raise setup.missing_cublas(error) from error
    if notes := recording.active():
        notes.step(multiply, *map(notes.array, (a, b, out)))


def _batch(device: Device, arrays: tuple[Array, Array, Array]) -> None:
    a, b, out = arrays
    device.cupy.matmul(a, b, out=out)


def _one_by_one(device: Device, arrays: tuple[Array, Array, Array]) -> None:
    """Only the 2-D call multiplies half types as they are; the batched one converts them."""
    a, b, out = arrays
    for i in range(len(a)):
        device.cupy.matmul(a[i], b[i], out=out[i])


def _tensor_core_batch(device: Device, arrays: tuple[Array, Array, Array]) -> None:
    """Call cuBLAS itself, since `cupy.matmul` cannot be asked for TF32 call by call."""
    a, b, out = arrays
    cublas = device.cupy.cuda.cublas
    element = _CUDA_TYPES[a.dtype.char]

    def matrices(array: Array) -> tuple[int, int, int, int]:
        image_stride, row_stride, _ = (stride // array.itemsize for stride in array.strides)
        leading = row_stride if array.shape[1] > 1 else array.shape[2]
        return array.data.ptr, element, leading, image_stride

    images, rows, cols = out.shape
    compute = cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if a.itemsize == 4 else cublas.CUBLAS_COMPUTE_32F
    # cuBLAS is column-major, so it is given out^T = b^T a^T.
    cublas.gemmStridedBatchedEx(
        device.cupy.cuda.device.get_cublas_handle(),
        cublas.CUBLAS_OP_N,
        cublas.CUBLAS_OP_N,
        cols,
        rows,
        a.shape[2],
        _ONE.ctypes.data,
        *matrices(b),
        *matrices(a),
        _ZERO.ctypes.data,
        *matrices(out),
        images,
        compute,
        cublas.CUBLAS_GEMM_DEFAULT,
    )
