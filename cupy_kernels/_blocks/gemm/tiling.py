"""The host's side of kernels_cu/common/gemm/."""

from dataclasses import dataclass, replace
from enum import IntEnum

from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import FLOAT32, FLOAT64, DType


class Method(IntEnum):
    PLAIN = 0
    TENSOR = 1
    SPLIT = 2


def method_for(dtype: DType, tf32: bool, device: Device) -> Method:
    if dtype == FLOAT64 or device.arch < 80:
        return Method.PLAIN
    if dtype != FLOAT32 or tf32:
        return Method.TENSOR
    # 3xTF32 takes three products for each one of plain float32.
    return Method.SPLIT if device.tf32_speedup > 3 else Method.PLAIN


@dataclass(frozen=True)
class Tiling(Instance):
    dtype: DType
    method: Method
    rows: int
    cols: int
    depth: int
    warp_rows: int
    warp_cols: int
    stages: int

    @property
    def threads(self) -> int:
        return 32 * (self.rows // self.warp_rows) * (self.cols // self.warp_cols)

    @property
    def ring_bytes(self) -> int:
        return self.stages * (self.rows + self.cols) * self.depth * self.dtype.itemsize

    def within(self, shared_bytes: int) -> "Tiling":
        """With fewer stages, if those are needed to fit."""
        most = shared_bytes * self.stages // self.ring_bytes
        return replace(self, stages=max(2, min(self.stages, most)))
