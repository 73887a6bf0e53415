"""The host's side of kernels_cu/common/gemm/sm80/."""

from dataclasses import dataclass, replace

from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import DType, compute_dtype


@dataclass(frozen=True)
class Sm80Config(Instance):
    """A block tile of m x n x k, its warp tile, and the stages of its pipeline."""

    dtype: DType
    math: MathMode
    m: int
    n: int
    k: int
    warp_m: int
    warp_n: int
    stages: int

    @property
    def threads(self) -> int:
        return 32 * (self.m // self.warp_m) * (self.n // self.warp_n)

    @property
    def pipeline_bytes(self) -> int:
        return self.stages * (self.m + self.n) * self.k * self.dtype.itemsize

    @property
    def shared_bytes(self) -> int:
        """For the pipeline, or the Sm80Epilogue that reuses its memory."""
        staged = max(self.m * (self.n + 8), self.n * (self.m + 4))
        return max(self.pipeline_bytes, staged * compute_dtype(self.dtype).itemsize + 8 * self.m)

    def within(self, shared_bytes: int) -> "Sm80Config":
        """With fewer stages, if those are needed to fit."""
        most = shared_bytes * self.stages // self.pipeline_bytes
        return replace(self, stages=max(2, min(self.stages, most)))
