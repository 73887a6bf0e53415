"""Each pass as an implicit GEMM: pack the operands if need be, multiply, and add up the parts."""

from functools import partial
from math import prod

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.conv.cuda import parts, phases, relayout, tilings
from cupy_kernels._ops.conv.cuda.activation import epilogue_template, epilogue_values
from cupy_kernels._ops.conv.cuda.product import PHASES_IN_LAUNCH, Product
from cupy_kernels._ops.conv.cuda.roles import Roles
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._types import Array


def _can_take(work: Roles) -> bool:
    """Whether a cell fits a word, and the smallest tiles fit a grid."""
    out = work.out
    rows = (out.channels + 7 if work.is_for_weights else out.shape[0]) * out.pixels
    blocks = work.groups * PHASES_IN_LAUNCH * ceil_div(rows, 64) * ceil_div(work.cols, 16)
    return blocks <= MAX_BLOCKS and max(map(phases.cell_bits, work.all_phases), default=0) <= 64


def _multiply(plan: tilings.Plan, work: Roles, epilogue: Epilogue) -> None:
    tiling, source, out = plan.tiling, work.source.array, work.out.array
    kernel = Kernel(
        "conv/implicit_gemm.cu",
        "conv_implicit_gemm",
        tiling.threads,
        plan.occupancy(device_of(out)),
        **epilogue_template(epilogue, source.dtype, out.dtype),
        Index=work.index_type,
        Config=tiling,
        L=work.layouts(),
    )
    col_tiles = ceil_div(work.cols, tiling.n)
    recording.allow(steps=len(work.all_phases))
    for first in range(0, len(work.all_phases), PHASES_IN_LAUNCH):
        some = work.all_phases[first : first + PHASES_IN_LAUNCH]
        batch = [work.phase(phase, tiling.k, plan.parts) for phase in some]
        row_tiles = max(ceil_div(phase.rows.radix.count, tiling.m) for phase in batch)
        counts = col_tiles, work.groups, len(batch), row_tiles
        listed = (batch * PHASES_IN_LAUNCH)[:PHASES_IN_LAUNCH]
        kernel.bind(
            device_of(out),
            prod(counts) * plan.parts,
            tiling.threads,
            tilings.shared_bytes(tiling),
            product=Product(listed, work.pitches(), work.cols, *map(Divisor.of, counts)),
            **epilogue_values(epilogue),
        )(source, work.right.array, epilogue.bias, out)


def _run(work: Roles, tf32: bool, epilogue: Epilogue, must_sum: bool) -> None:
    layouts = work.layouts()
    job = parts.Job.of(work, tf32, layouts.left_depth_last, layouts.right_depth_last, must_sum)
    plan = tilings.plan(job, device_of(work.source.array))
    parts.run(work, job, plan.parts, epilogue, partial(_multiply, plan))


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> bool:
    work = Roles.of(problem, source, w, target, is_for_weights=False)
    if not _can_take(work):
        return False
    if not work.all_phases:
        relayout.fill(epilogue, work.out)
        return True
    left, right = relayout.with_packs(
        (work.source, phases.is_pointwise(problem)), (work.weights, False)
    )
    _run(work._replace(source=left, weights=right), problem.tf32, epilogue, must_sum=False)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    work = Roles.of(problem, x, dw, dy, is_for_weights=True)
    if not _can_take(work):
        return False
    left, right = relayout.with_packs(
        (work.source, phases.is_pointwise(problem)), (work.target, True)
    )
    must_sum = not work.out.has_channel_packs(left.pack)
    _run(work._replace(source=left, target=right), problem.tf32, Epilogue(), must_sum)
    return True
