"""The launches of the GEMMs for y, dx and dparam. All the float arrays have been padded."""

from collections.abc import Sequence
from typing import Any

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.sort import RadixSortPlan
from cupy_kernels._ops.rank.cuda import plan
from cupy_kernels._ops.rank.cuda.metadata import TableMetadata
from cupy_kernels._ops.rank.cuda.plan import GemmResources, PaddedProblem
from cupy_kernels._ops.rank.cuda.table import THREADS, SlotKey, Table, reduction_width
from cupy_kernels._runtime.fusion import PendingLaunch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype


def _kernel(file: str, name: str, resources: GemmResources, table: Table, **more: Any) -> Kernel:
    config = resources.config
    template = {"T": config.dtype, "Entry": table.entries.dtype, "Config": config} | more
    return Kernel(f"rank/{file}", name, config.threads, resources.occupancy, **template)


def grouped_gemm(
    problem: PaddedProblem,
    metadata: TableMetadata,
    arrays: Sequence[Array],
    sync_counters: Array = None,
) -> PendingLaunch:
    """`arrays` are x, param and y. With `sync_counters` they are dy, param and dx."""
    is_backward, table, flags = sync_counters is not None, metadata.table, metadata.asymmetry_flags
    resources, schedule = plan.plan_grouped_gemm(problem, is_backward)
    return PendingLaunch(
        _kernel("grouped_gemm.cu", "rank_grouped_gemm", resources, table, kBackward=is_backward),
        metadata.chunks.total_tiles * schedule.n_tiles.value,
        resources.shared_bytes,
        (*arrays, table.entries, metadata.row_order, flags, sync_counters),
        {
            "layout": table.layout,
            "shape": problem.shape_kn(is_backward),
            "schedule": schedule,
            "flag_count": len(flags) if is_backward else 0,
        },
    )


def input_gradient(
    problem: PaddedProblem, metadata: TableMetadata, dy: Array, param: Array, dx: Array
) -> tuple[PendingLaunch, PendingLaunch]:
    """The grouped GEMM, and then the scatter, which exits at once if the table is symmetric."""
    table, shape, real = metadata.table, problem.shape_kn(True), compute_dtype(problem.dtype)
    resources, blocks, batch_size = plan.plan_dx_scatter(problem)
    sort = RadixSortPlan.of(table.keys(SlotKey.PEER).layout, problem.device)
    carry_count = 2 * ceil_div(table.slots, batch_size)
    sync_counters = table.empty_ints(2)
    scratch = (
        table.empty_ints(sort.histogram_size),
        table.empty_ints(2 * (1 + table.slots)),
        problem.device.empty((blocks, batch_size, resources.config.n), real),
        problem.device.empty((carry_count, shape.n), real),
        table.empty_ints(carry_count),
    )
    scatter = PendingLaunch(
        _kernel("dx_scatter.cu", "rank_dx_scatter", resources, table),
        blocks,
        resources.shared_bytes,
        (dy, param, dx, table.entries, metadata.asymmetry_flags, sync_counters, *scratch),
        {
            "layout": table.layout,
            "shape": shape,
            "sort": sort,
            "row_vectors": Divisor.of(shape.n // reduction_width(problem.dtype)),
            "batch_size": batch_size,
            "flag_count": len(metadata.asymmetry_flags),
        },
    )
    return grouped_gemm(problem, metadata, (dy, param, dx), sync_counters), scatter


def param_gradient(
    problem: PaddedProblem, metadata: TableMetadata, x: Array, dy: Array, dparam: Array
) -> tuple[PendingLaunch, PendingLaunch]:
    """The split-K GEMM, and then the reduction of its slices."""
    resources, split = plan.plan_dparam(problem)
    table, features, outputs = metadata.table, problem.sizes.features, problem.sizes.outputs
    slices = split.groups + split.extra_slices
    partials = problem.device.empty((slices, features, outputs), compute_dtype(problem.dtype))
    n_tiles = ceil_div(outputs, resources.config.n)
    tiles = ceil_div(features, resources.config.m) * n_tiles
    gemm = PendingLaunch(
        _kernel("dparam.cu", "rank_dparam_gemm", resources, table),
        slices * tiles,
        resources.shared_bytes,
        (x, dy, partials, table.entries, metadata.sorted_slots, metadata.offsets),
        {
            "layout": table.layout,
            "split": split,
            "tiles": Divisor.of(tiles),
            "n_tiles": Divisor.of(n_tiles),
            "features": features,
            "outputs": outputs,
        },
    )
    group_vectors = features * outputs // reduction_width(problem.dtype)
    reduction = PendingLaunch(
        Kernel("rank/dparam.cu", "rank_dparam_reduce", THREADS, T=dparam.dtype),
        ceil_div(split.groups * group_vectors, THREADS),
        0,
        (partials, dparam, metadata.offsets),
        {"split": split, "group_vectors": Divisor.of(group_vectors)},
    )
    return gemm, reduction
