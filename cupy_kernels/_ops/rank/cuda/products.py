"""The work of the kernels that multiply. All the float arrays have been padded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.sort import RadixSortPlan
from cupy_kernels._ops.rank.cuda import plan
from cupy_kernels._ops.rank.cuda.index import Index
from cupy_kernels._ops.rank.cuda.plan import Job, Products
from cupy_kernels._ops.rank.cuda.table import THREADS, Key, sum_width
from cupy_kernels._runtime.fusion import PendingLaunch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype


class RowLengths(NamedTuple):
    depth: int
    cols: int


def _kernel(file: str, name: str, products: Products, index: Index, **more: Any) -> Kernel:
    tiling = products.tiling
    template = {"T": tiling.dtype, "Cell": index.table.cells.dtype, "Config": tiling} | more
    return Kernel(f"rank/{file}", name, tiling.threads, products.min_blocks, **template)


def multiply_tiles(
    job: Job, index: Index, arrays: Sequence[Array], counters: Array = None
) -> PendingLaunch:
    """`arrays` are x, param and y. With `counters` they are dy, param and dx."""
    is_backward = counters is not None
    products, schedule = plan.plan_tiles(job, is_backward)
    return PendingLaunch(
        _kernel("tiles.cu", "rank_multiply_tiles", products, index, kBackward=is_backward),
        index.grouping.tiles * schedule.col_tiles.value,
        products.shared_bytes,
        (*arrays, index.table.cells, index.order, index.flags, counters),
        {
            "form": index.table.form,
            "lengths": RowLengths(*job.lengths(is_backward)),
            "schedule": schedule,
            "flag_count": len(index.flags) if is_backward else 0,
        },
    )


def input_gradient(
    job: Job, index: Index, dy: Array, param: Array, dx: Array
) -> tuple[PendingLaunch, PendingLaunch]:
    """Two steps, of which the second has something to do only if the table is not mirrored."""
    table, lengths, real = index.table, RowLengths(*job.lengths(True)), compute_dtype(job.dtype)
    products, blocks, batch_size = plan.plan_batches(job)
    sort = RadixSortPlan.of(table.keys(Key.PEER).layout, job.device)
    carry_count = 2 * ceil_div(table.slots, batch_size)
    counters = table.ints(2)
    scratch = (
        table.ints(sort.histogram_size),
        table.ints(2 * (1 + table.slots)),
        job.device.empty((blocks, batch_size, products.tiling.n), real),
        job.device.empty((carry_count, lengths.cols), real),
        table.ints(carry_count),
    )
    scatter = PendingLaunch(
        _kernel("scatter.cu", "rank_scatter_rows", products, index),
        blocks,
        products.shared_bytes,
        (dy, param, dx, table.cells, index.flags, counters, *scratch),
        {
            "form": table.form,
            "lengths": lengths,
            "sort": sort,
            "packs": Divisor.of(lengths.cols // sum_width(job.dtype)),
            "batch_size": batch_size,
            "flag_count": len(index.flags),
        },
    )
    return multiply_tiles(job, index, (dy, param, dx), counters), scatter


def param_gradient(
    job: Job, index: Index, x: Array, dy: Array, dparam: Array
) -> tuple[PendingLaunch, PendingLaunch]:
    """Two steps: the products of the pieces, and their sums."""
    products, cutting = plan.plan_pieces(job)
    table, (features, outputs) = index.table, job.lengths(False)
    pieces = cutting.blocks + cutting.extra
    partials = job.device.empty((pieces, features, outputs), compute_dtype(job.dtype))
    col_tiles = ceil_div(outputs, products.tiling.n)
    tiles = ceil_div(features, products.tiling.m) * col_tiles
    multiply = PendingLaunch(
        _kernel("param_gradient.cu", "rank_multiply_pieces", products, index),
        pieces * tiles,
        products.shared_bytes,
        (x, dy, partials, table.cells, index.by_block, index.starts),
        {
            "form": table.form,
            "cutting": cutting,
            "tiles": Divisor.of(tiles),
            "col_tiles": Divisor.of(col_tiles),
            "features": features,
            "outputs": outputs,
        },
    )
    packs = features * outputs // sum_width(job.dtype)
    add_up = PendingLaunch(
        Kernel("rank/param_gradient.cu", "rank_sum_pieces", THREADS, T=job.dtype),
        ceil_div(cutting.blocks * packs, THREADS),
        0,
        (partials, dparam, index.starts),
        {"cutting": cutting, "packs": Divisor.of(packs)},
    )
    return multiply, add_up
