"""Which instructions a GEMM multiplies with. The host's side of common/gemm/types.cuh."""

from enum import IntEnum

from cupy_kernels._runtime.device import Device
from cupy_kernels._types import FLOAT32, FLOAT64, DType


class MathMode(IntEnum):
    SIMT = 0
    TENSOR_OP = 1
    TF32X3 = 2


def math_mode_for(dtype: DType, tf32: bool, device: Device) -> MathMode:
    if dtype == FLOAT64 or device.arch < 80:
        return MathMode.SIMT
    if dtype != FLOAT32 or tf32:
        return MathMode.TENSOR_OP
    # 3xTF32 pays only where TF32 is over three times as fast as SIMT float32.
    return MathMode.TF32X3 if device.tf32_speedup > 3 else MathMode.SIMT
