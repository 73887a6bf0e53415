"""Planning and launching kernels_cu/linear/gemm_sm80.cu."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.gemm import few_rows, sm80_heuristics
from cupy_kernels._blocks.gemm.matrices import BatchStrides, Matrices
from cupy_kernels._blocks.gemm.problem import raster_group
from cupy_kernels._blocks.gemm.sm80_heuristics import Sm80Plan
from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides
from cupy_kernels._ops.linear.cuda.gemm import Gemm, as_stored, is_k_major
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import compute_dtype


@dataclass(frozen=True)
class DenseLayouts(Instance):
    a_k_major: bool
    b_k_major: bool
    d_m_major: bool
    store_width: int


class DenseStrides(NamedTuple):
    batch: BatchStrides
    along: LayoutStrides
    across: int

    @classmethod
    def along_columns(cls, matrices: Matrices) -> "DenseStrides":
        along = LayoutStrides.of(matrices.shape[3:], matrices.strides[3:])
        return cls(matrices.batch_strides, along, matrices.strides[2])


class DenseParams(NamedTuple):
    m: LayoutShape
    n_size: int
    k: LayoutShape
    a: DenseStrides
    b: DenseStrides
    d: DenseStrides
    d_slice_stride: int
    slice_k: int
    slices: Divisor
    group_tiles: Divisor
    n_tiles: Divisor
    m_groups: Divisor


def _pending(
    plan: Sm80Plan, majors: list[bool], cluster: int, gemm: Gemm, d_slice_stride: int = 0
) -> PendingLaunch:
    (m, n, k), config, (a, b, d, epilogue, *_) = gemm.sizes, plan.config, gemm
    m_tiles, n_tiles = ceil_div(m, config.m), ceil_div(n, config.n)
    group = raster_group(m_tiles, n_tiles)
    grid = plan.slices, group, n_tiles, ceil_div(m_tiles, group)
    if (blocks := prod(grid) * d.batch) > MAX_BLOCKS:
        raise ValueError(f"matmul: a launch takes up to {MAX_BLOCKS} blocks, not {blocks}")
    d_m_major, width = gemm.store_layout(PACK_BYTES // compute_dtype(gemm.dtype).itemsize)
    params = DenseParams._make(
        [
            *(LayoutShape.of((m,)), n, LayoutShape.of((k,))),
            *map(DenseStrides.along_columns, (a, b, d.transposed)),
            *(d_slice_stride, ceil_div(ceil_div(k, config.k), plan.slices) * config.k),
            *map(Divisor.of, grid),
        ]
    )
    kernel = Kernel(
        "linear/gemm_sm80.cu",
        "gemm_sm80",
        config.threads,
        plan.occupancy(gemm.device),
        cluster=cluster,
        **epilogue.template(gemm.dtype, d.array.dtype),
        Fused=epilogue.fusions,
        Index=index_type(max(m, n, k, a.span, b.span, d.span)),
        Config=config,
        Layouts=DenseLayouts(majors[0], majors[1], d_m_major, width),
        kClusterSlices=cluster,
    )
    arrays, values = (a.array, b.array, d.array, *epilogue.arrays), {"params": params}
    return PendingLaunch(kernel, blocks, config.shared_bytes, arrays, values | epilogue.values)


def _planned(gemm: Gemm) -> tuple[Gemm, list[bool], Sm80Plan]:
    m, n, _ = gemm.sizes
    if n < m and n <= few_rows.MAX_ROWS:
        gemm = gemm.transposed
    problem = gemm.problem(*(majors := [is_k_major(gemm.a), is_k_major(gemm.b)]))
    plan = few_rows.choose(problem, gemm.device) or sm80_heuristics.choose(problem, gemm.device)
    return gemm, majors, plan


def time_of(gemm: Gemm) -> float:
    """An estimate in microseconds, without any copies."""
    gemm, majors, plan = _planned(gemm)
    return sm80_heuristics.time_of(gemm.problem(*majors), gemm.device, plan)


def start(gemm: Gemm) -> list[PendingLaunch]:
    """Runs it, but where it takes only one launch, leaves that to the caller."""
    gemm, majors, plan = _planned(gemm)
    copies = [
        operand.array.dtype != gemm.dtype or not gemm.has_whole_packs(as_stored(operand, k_major))
        for operand, k_major in zip(gemm[:2], majors, strict=True)
    ]
    gemm, device = gemm.with_packed(majors, copies, PACK_BYTES), gemm.device
    if plan.slices == 1 or (device.has_clusters and plan.slices in few_rows.CLUSTER_SLICES):
        return [_pending(plan, majors, plan.slices, gemm)]
    gemm.run_in_slices(lambda *d: launch(device, _pending(plan, majors, 1, *d)), plan.slices)
    return []
