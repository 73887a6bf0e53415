"""`cupy.matmul` and the one cuBLAS call that the package makes."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tests.emulator.arrays import Fault

DATA_TYPES = {"CUDA_R_32F": 0, "CUDA_R_64F": 1, "CUDA_R_16F": 2, "CUDA_R_16BF": 14}
_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}


def _multiply(a, b, out):
    real = np.float64 if a.itemsize == 8 else np.float32
    with np.errstate(all="ignore"):
        out[...] = a.astype(real) @ b.astype(real)


def matmul(a, b, out):
    if not a.dtype == b.dtype == out.dtype or (a.ndim == 3 and a.itemsize == 2):
        raise Fault("CuPy would convert these operands, or refuse them")
    _multiply(a.on_device, b.on_device, out.on_device)


def _column_major(rows, cols, count, address, code, leading, stride):
    dtype = np.dtype(_DTYPES[code])
    if leading < rows:
        raise Fault("CUBLAS_STATUS_INVALID_VALUE")
    size = ((count - 1) * stride + (cols - 1) * leading + rows) * dtype.itemsize
    memory = (ctypes.c_char * size).from_address(address)
    strides = [step * dtype.itemsize for step in (stride, 1, leading)]
    return np.ndarray((count, rows, cols), dtype, memory, 0, strides)


def _as_tf32(array):
    return ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def _gemm_strided_batched(handle, op_a, op_b, m, n, k, alpha, *rest):
    a, b, beta, c, (count, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    real = ctypes.c_double if compute == cublas.ComputeType.COMPUTE_64F else ctypes.c_float
    scalars = [real.from_address(address).value for address in (alpha, beta)]
    assert (op_a, op_b, *scalars) == (0, 0, 1, 0), "only the plain product is emulated"
    a, b = _column_major(m, k, count, *a), _column_major(k, n, count, *b)
    if compute == cublas.ComputeType.COMPUTE_32F_FAST_TF32:
        a, b = (np.where(np.isfinite(array), _as_tf32(array), array) for array in (a, b))
    _multiply(a, b, _column_major(m, n, count, *c))


cublas = SimpleNamespace(
    Operation=SimpleNamespace(N=0),
    GemmAlgo=SimpleNamespace(DEFAULT=-1),
    ComputeType=SimpleNamespace(COMPUTE_32F=68, COMPUTE_64F=70, COMPUTE_32F_FAST_TF32=77),
    create=lambda: 1,
    set_stream=lambda handle, stream: None,
    set_workspace=lambda handle, address, size: None,
    gemm_strided_batched_ex=_gemm_strided_batched,
)
