"""cuBLAS's strided batched GEMM, through a handle of our own."""

import threading
from functools import lru_cache

import numpy as np

from cupy_kernels._runtime import setup
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array, compute_dtype, name_of

# What NVIDIA recommends for Hopper, and enough for other cards.
WORKSPACE_BYTES = 2**25

_DATA_TYPES = {
    "float16": "CUDA_R_16F",
    "bfloat16": "CUDA_R_16BF",
    "float32": "CUDA_R_32F",
    "float64": "CUDA_R_64F",
}


class _Handle:
    """Of one device. It holds one stream at a time, so threads take turns."""

    def __init__(self) -> None:
        self.cublas = setup.library("nvmath.bindings.cublas")
        data_types = setup.library("nvmath").CudaDataType
        self.data_types = {name: data_types[code] for name, code in _DATA_TYPES.items()}
        self.pointer = self.cublas.create()
        self.lock = threading.Lock()


@lru_cache(maxsize=64)
def _handle(device: Device) -> _Handle:
    return _Handle()


@lru_cache(maxsize=2)
def _alpha_and_beta(real: np.dtype[np.floating]) -> tuple[Array, int, int]:
    """1 and 0, and their addresses."""
    values = np.array([1, 0], real)
    return values, values.ctypes.data, values[1:].ctypes.data


def gemm_batched(device: Device, a: Array, b: Array, out: Array, tf32: bool) -> None:
    """On the current stream, which may be capturing. `device` must be current."""
    handle, stream = _handle(device), device.cupy.cuda.get_current_stream()
    cublas, data_type, size = handle.cublas, handle.data_types[name_of(a.dtype)], a.itemsize

    def matrices(array: Array) -> tuple[int, int, int, int]:
        batch_stride, row_stride, _ = array.strides
        leading = row_stride // size if array.shape[1] > 1 else array.shape[2]
        return array.data.ptr, data_type, leading, batch_stride // size

    batch, m, n = out.shape
    _, alpha, beta = _alpha_and_beta(compute_dtype(a.dtype))
    compute = cublas.ComputeType.COMPUTE_64F if size == 8 else cublas.ComputeType.COMPUTE_32F
    with handle.lock:
        cublas.set_stream(handle.pointer, stream.ptr)
        if stream.is_capturing():
            # Without one, cuBLAS would add allocations of its own to the graph.
            workspace = device.cupy.ndarray((WORKSPACE_BYTES,), np.uint8)
            cublas.set_workspace(handle.pointer, workspace.data.ptr, WORKSPACE_BYTES)
        # cuBLAS is column-major, so it is given out^T = b^T a^T.
        cublas.gemm_strided_batched_ex(
            handle.pointer,
            cublas.Operation.N,
            cublas.Operation.N,
            n,
            m,
            a.shape[2],
            alpha,
            *matrices(b),
            *matrices(a),
            beta,
            *matrices(out),
            batch,
            cublas.ComputeType.COMPUTE_32F_FAST_TF32 if tf32 and size == 4 else compute,
            cublas.GemmAlgo.DEFAULT,
        )
