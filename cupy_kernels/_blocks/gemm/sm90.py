"""The host's side of kernels_cu/common/gemm/sm90/."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import gcd
from typing import NamedTuple

from cupy_kernels._blocks.divisor import MOST_SHORT_INDEX, Divisor, ceil_div
from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._runtime.tensor_maps import ROW_BYTES
from cupy_kernels._types import DType

MAX_STAGES = 8
MAX_SUBPROBLEMS = 4
MAX_BOX_ROWS = 256
# The most that an Sm90Epilogue takes, and the pipeline's mbarriers.
EPILOGUE_BYTES = 64 * 40 * 4 + 128 * 8
BARRIER_BYTES = 2 * MAX_STAGES * 8


def tile_k(dtype: DType) -> int:
    """A k-tile is as wide as the swizzle."""
    return int(ROW_BYTES // dtype.itemsize)


@dataclass(frozen=True)
class Sm90Config(Instance):
    dtype: DType
    math: MathMode
    m: int
    n: int
    consumers: int
    stages: int

    @property
    def threads(self) -> int:
        return 128 * (1 + self.consumers)

    @property
    def k(self) -> int:
        return tile_k(self.dtype)

    @property
    def stage_bytes(self) -> int:
        return (self.m + self.n * (2 if self.math is MathMode.TF32X3 else 1)) * ROW_BYTES

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.stage_bytes + BARRIER_BYTES + self.consumers * EPILOGUE_BYTES

    @property
    def tensor_map_type(self) -> str:
        """For plain TF32, TMA rounds float32 as it loads."""
        is_tf32 = self.dtype.itemsize == 4 and self.math is MathMode.TENSOR_OP
        return "tf32" if is_tf32 else self.dtype.name

    def box_rows(self, mn: int, k_major: bool) -> int:
        """Producer::kBoxRows, for an operand whose tile has `mn` along M or N."""
        if not k_major:
            return self.k
        return mn if mn <= MAX_BOX_ROWS else mn // 2


@dataclass(frozen=True)
class TmaTiled(Instance):
    k_major: bool
    major_modes: int


class TmaLayout(NamedTuple):
    extents: list[Divisor]
    starts: list[int]
    strides: list[int]

    @classmethod
    def of(cls, *modes: range) -> "TmaLayout":
        """The coordinates of each mode, from the fastest on. The next mode is unbounded."""
        modes += (range(MOST_SHORT_INDEX + 1),) * (4 - len(modes))
        extents = [Divisor.of(len(mode)) for mode in modes[:3]]
        return cls(extents, [mode.start for mode in modes], [mode.step for mode in modes])


class TmaOperand(NamedTuple):
    mn: TmaLayout
    k: TmaLayout


class Sm90Subproblem(NamedTuple):
    a: TmaOperand
    b: TmaOperand
    m_shape: LayoutShape
    d_m_strides: LayoutStrides
    k_tiles: int
    k_tiles_per_slice: int


class Sm90Params(NamedTuple):
    work_tiles: int
    n_size: int
    d_n_stride: int
    d_slice_stride: int
    n_tiles: Divisor
    subproblem_count: Divisor
    m_tiles: Divisor
    subproblems: list[Sm90Subproblem]

    @classmethod
    def of(
        cls,
        config: Sm90Config,
        subproblems: Sequence[Sm90Subproblem],
        n: int,
        slices: int,
        d_n_stride: int,
        d_slice_stride: int,
    ) -> "Sm90Params":
        n_tiles = ceil_div(n, config.n)
        m_tiles = max(ceil_div(problem.m_shape.size, config.m) for problem in subproblems)
        return cls(
            n_tiles * len(subproblems) * m_tiles * slices,
            n,
            d_n_stride,
            d_slice_stride,
            Divisor.of(n_tiles),
            Divisor.of(len(subproblems)),
            Divisor.of(m_tiles),
            ([*subproblems] * MAX_SUBPROBLEMS)[:MAX_SUBPROBLEMS],
        )

    def blocks(self, sm_count: int) -> int:
        """The persistent grid. Subproblems differ in K, so each block should meet all in turn."""
        if self.work_tiles <= sm_count or self.subproblem_count.value == 1:
            return min(self.work_tiles, sm_count)
        period = self.subproblem_count.value * self.n_tiles.value
        return next(n for n in count(sm_count, -1) if gcd(n, period) == 1)
