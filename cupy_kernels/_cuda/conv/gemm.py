"""Each pass as an implicit GEMM: pack the operands if need be, multiply, and add up the parts."""

from math import prod

from cupy_kernels._cuda.conv import phases, relayout, tilings
from cupy_kernels._cuda.conv.activation import ending_template, ending_values
from cupy_kernels._cuda.conv.product import PHASES_IN_LAUNCH, Product
from cupy_kernels._cuda.conv.roles import Roles
from cupy_kernels._cuda.conv.views import View
from cupy_kernels._cuda.divisor import Divisor, ceil_div
from cupy_kernels._problems.conv import Convolution, Ending
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._types import Array, compute_dtype

# Partial sums take at most this many times the bytes of the operands, or else this many bytes.
WORKSPACE_SHARE = 2
SMALL_WORKSPACE = 2**23


def _can_take(all_phases: list[phases.Phase], groups: int, rows: int, cols: int) -> bool:
    """Whether a cell fits a word, and the smallest tiles fit a grid."""
    blocks = groups * PHASES_IN_LAUNCH * ceil_div(rows, 64) * ceil_div(cols, 16)
    return blocks <= MAX_BLOCKS and max(map(phases.cell_bits, all_phases), default=0) <= 64


def _plan(work: Roles, tf32: bool, may_sum: bool, must_sum: bool) -> tilings.Plan:
    source, out, layouts = work.source, work.out, work.layouts()
    products = [
        (source.shape[0] * phases.pixels_of(phase), source.channels * phases.taps_of(phase))
        for phase in work.all_phases
    ]
    operands = sum(prod(view.shape) for view in work.views) * source.array.itemsize
    part_bytes = prod(out.shape) * compute_dtype(out.array.dtype).itemsize
    most_parts = max(WORKSPACE_SHARE * operands, SMALL_WORKSPACE) // part_bytes
    job = tilings.Job(
        tuple((b, a) if work.is_for_weights else (a, b) for a, b in products),
        work.cols,
        source.shape[1],
        source.array.dtype,
        tf32,
        work.is_for_weights,
        layouts.left_depth_last,
        layouts.right_depth_last,
        max(most_parts, 1) if may_sum else 1,
        must_sum,
    )
    return tilings.plan(job, device_of(source.array))


def _multiply(work: Roles, plan: tilings.Plan, ending: Ending) -> None:
    tiling, source, out = plan.tiling, work.source.array, work.out.array
    kernel = Kernel(
        "conv/implicit_gemm.cu",
        "conv_implicit_gemm",
        tiling.threads,
        plan.tile.blocks,
        **ending_template(ending, source.dtype, out.dtype),
        Index=work.index_type,
        Tiling=tiling,
        L=work.layouts(),
    )
    groups, col_tiles = work.source.shape[1], ceil_div(work.cols, tiling.cols)
    recording.allow(steps=len(work.all_phases))
    for first in range(0, len(work.all_phases), PHASES_IN_LAUNCH):
        some = work.all_phases[first : first + PHASES_IN_LAUNCH]
        batch = [work.phase(phase, tiling.depth, plan.parts) for phase in some]
        row_tiles = max(ceil_div(phase.rows.radix.count, tiling.rows) for phase in batch)
        counts = col_tiles, groups, len(batch), row_tiles
        listed = (batch * PHASES_IN_LAUNCH)[:PHASES_IN_LAUNCH]
        kernel.bind(
            device_of(out),
            prod(counts) * plan.parts,
            tiling.threads,
            tilings.shared_bytes(tiling),
            product=Product(listed, work.pitches(), work.cols, *map(Divisor.of, counts)),
            **ending_values(ending),
        )(source, work.right.array, ending.bias, out)


def _run(work: Roles, tf32: bool, ending: Ending, may_sum: bool, must_sum: bool) -> None:
    plan = _plan(work, tf32, may_sum, must_sum)
    if plan.parts == 1 and not must_sum:
        _multiply(work, plan, ending)
        return
    out = work.out
    if work.is_for_weights:
        # The rows include the source's added channels.
        out = out._replace(shape=(*out.shape[:2], work.source.channels, *out.shape[3:]))
    partials = relayout.partial_sums(out, plan.parts)
    _multiply(work.writing(partials), plan, Ending())
    relayout.sum_parts(partials, ending, work.out)


def convolve(problem: Convolution, source: Array, w: Array, ending: Ending, target: Array) -> bool:
    all_phases, out = phases.phases_of(problem), View.of_images(target, problem.groups)
    if not _can_take(all_phases, problem.groups, len(target) * out.pixels, out.channels):
        return False
    if not all_phases:
        relayout.fill(ending, out)
        return True
    left, right = relayout.with_packs(
        (View.of_images(source, problem.groups), phases.is_pointwise(problem)),
        (View.of_weights(w, problem.groups, problem.is_transposed), False),
    )
    has_gaps = sum(map(phases.pixels_of, all_phases)) < out.pixels
    if has_gaps:
        relayout.fill(ending, out)
    work = Roles(all_phases, left, right, out, is_for_weights=False)
    _run(work, problem.tf32, ending, may_sum=not has_gaps, must_sum=False)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    all_phases, out = phases.phases_of(problem), View.of_weights(dw, problem.groups)
    if not _can_take(all_phases, problem.groups, (out.channels + 7) * out.pixels, out.shape[1]):
        return False
    left, right = relayout.with_packs(
        (View.of_images(x, problem.groups), phases.is_pointwise(problem)),
        (View.of_images(dy, problem.groups), True),
    )
    work = Roles(all_phases, left, out, right, is_for_weights=True)
    must_sum = not out.has_channel_packs(left.pack)
    _run(work, problem.tf32, Ending(), may_sum=True, must_sum=must_sum)
    return True
