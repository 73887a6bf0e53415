"""The host's side of kernels_cu/attention/config.cuh, and what a config takes of an SM."""

from dataclasses import dataclass
from enum import IntEnum

from cupy_kernels._blocks.divisor import round_up
from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import DType, compute_dtype

WARP_ROWS, WARPGROUP_ROWS, WARPGROUP_THREADS = 16, 64, 128
# The reals that the backward pass keeps for each query. See QueryPair.
QUERY_REALS = 3
# Of a TMA pipeline's stages, and so what each one's barriers take.
SWIZZLE_ALIGNMENT = 1024
TF32X3_TILE_SIZE = 64
TF32X3_TILE_BYTES = 2 * 4 * TF32X3_TILE_SIZE**2


class AttentionPass(IntEnum):
    FORWARD = 0
    DQ = 1
    DK = 2
    DV = 3
    DK_DV = 4
    DBIAS = 5

    @property
    def is_transposed(self) -> bool:
        return self in (AttentionPass.DK, AttentionPass.DV, AttentionPass.DK_DV)

    @property
    def needs_dp(self) -> bool:
        return self not in (AttentionPass.FORWARD, AttentionPass.DV)


@dataclass(frozen=True)
class AttentionFeatures(Instance):
    """A width is the number of elements in one load, or 0 if the array is absent."""

    mask_width: int
    bias_width: int
    has_dropout: bool


@dataclass(frozen=True)
class AttentionConfig(Instance):
    """`m` resident rows meet `n` streamed ones at a step. The head dimensions are padded."""

    dtype: DType
    math: MathMode
    pass_: AttentionPass
    m: int
    n: int
    qk_dim: int
    vo_dim: int
    resident_stages: int = 1
    stages: int = 2

    @property
    def threads(self) -> int:
        """Without Hopper's producer warpgroup."""
        return 32 * self.m // WARP_ROWS

    @property
    def result_registers(self) -> int:
        has_qk = self.pass_ in (AttentionPass.DQ, AttentionPass.DK, AttentionPass.DK_DV)
        has_vo = self.pass_ in (AttentionPass.FORWARD, AttentionPass.DV, AttentionPass.DK_DV)
        cols = has_qk * self.qk_dim + has_vo * self.vo_dim or self.n
        return cols // 2 * compute_dtype(self.dtype).itemsize // 4

    @property
    def _resident_bytes(self) -> int:
        cols = self.qk_dim + self.pass_.needs_dp * self.vo_dim
        return self.resident_stages * self.m * cols * self.dtype.itemsize

    @property
    def shared_bytes(self) -> int:
        """Of Sm80Collective, or of SimtCollective."""
        size = self.dtype.itemsize
        if self.math is MathMode.SIMT:
            weights = self.m * self.n * compute_dtype(self.dtype).itemsize
            return (self.m + self.n) * min(32 * size, 128) + weights
        return self._resident_bytes + self.stages * self.n * (self.qk_dim + self.vo_dim) * size

    @property
    def sm90_shared_bytes(self) -> int:
        if self.math is MathMode.TF32X3:
            streamed = self.stages * TF32X3_TILE_BYTES
            return self._resident_bytes + streamed + 2 * SWIZZLE_ALIGNMENT
        pairs = round_up(self.pass_.is_transposed * self.n * QUERY_REALS * 4, SWIZZLE_ALIGNMENT)
        return self.shared_bytes + self.stages * pairs + 3 * SWIZZLE_ALIGNMENT
