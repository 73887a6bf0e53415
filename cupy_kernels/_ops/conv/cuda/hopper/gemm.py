"""The launches of kernels_cu/conv/hopper_gemm.cu."""

from functools import partial
from itertools import count
from math import gcd
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._blocks.radix import Linear, Radix
from cupy_kernels._ops.conv.cuda import parts, phases
from cupy_kernels._ops.conv.cuda.activation import epilogue_template, epilogue_values
from cupy_kernels._ops.conv.cuda.hopper import boxes, choice, sources, tilings
from cupy_kernels._ops.conv.cuda.hopper.boxes import Operand, Source
from cupy_kernels._ops.conv.cuda.product import PHASES_IN_LAUNCH, sides
from cupy_kernels._ops.conv.cuda.roles import Roles
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array


class BoxedPhase(NamedTuple):
    left: Operand
    right: Operand
    rows: Radix
    offset: Linear
    stages: int
    stages_in_part: int


class Schedule(NamedTuple):
    tasks: int
    cols: int
    out_col: int
    out_part: int
    col_tiles: Divisor
    phase_count: Divisor
    row_tiles: Divisor
    phases: list[BoxedPhase]


def _blocks(tasks: int, phase_count: int, col_tiles: int, sm_count: int) -> int:
    """Phases differ in depth, so each block should meet all of them in turn."""
    if tasks <= sm_count or phase_count == 1:
        return min(tasks, sm_count)
    return next(n for n in count(sm_count, -1) if gcd(n, phase_count * col_tiles) == 1)


def _multiply(
    left: Source, right: Source, plan: tilings.Plan, work: Roles, epilogue: Epilogue
) -> None:
    tiling, out, device = plan.tiling, work.out.array, device_of(work.out.array)
    axes, channels = boxes.window_axes(work.all_phases), work.source.channels
    left_boxes, right_boxes = (side.boxes(work.is_for_weights, axes) for side in (left, right))
    rows_first, width = work.way_out(work.out.pack, 4)
    kernel = Kernel(
        "conv/hopper_gemm.cu",
        "conv_hopper_gemm",
        tiling.threads,
        **epilogue_template(epilogue, tiling.dtype, out.dtype),
        Index=index_type(work.out.reach),
        Config=tiling,
        Left=left_boxes,
        Right=right_boxes,
        kRowsFirst=rows_first,
        kWidth=width,
    )

    def boxed(phase: phases.Phase) -> BoxedPhase:
        pixels, taps, _ = sides(phase, *work.views)
        rows, depth = (taps, pixels) if work.is_for_weights else (pixels, taps)
        stages = ceil_div(depth.radix.count, tiling.k)
        return BoxedPhase(
            left.operand(left_boxes, phase, channels),
            right.operand(right_boxes, phase, channels),
            rows.radix,
            rows.other,
            stages,
            ceil_div(stages, plan.parts),
        )

    is_tf32 = tiling.dtype.itemsize == 4 and tiling.math is MathMode.TENSOR_OP
    kind = "tf32" if is_tf32 else tiling.dtype.name
    high = right.tensor_map(right_boxes, kind, tiling.n, work.all_phases[0])
    right_maps = [high, high._replace(offset=right.low_offset)] if right.low_offset else [high]
    col_tiles, pitches = ceil_div(work.cols, tiling.n), work.pitches()
    recording.allow(steps=3 * len(work.all_phases))
    for first in range(0, len(work.all_phases), PHASES_IN_LAUNCH):
        some = work.all_phases[first : first + PHASES_IN_LAUNCH]
        batch = list(map(boxed, some))
        row_tiles = max(ceil_div(phase.rows.count, tiling.m) for phase in batch)
        tasks = col_tiles * len(batch) * row_tiles * plan.parts
        schedule = Schedule(
            tasks,
            work.cols,
            pitches.out_col,
            pitches.out_part,
            Divisor.of(col_tiles),
            Divisor.of(len(batch)),
            Divisor.of(row_tiles),
            (batch * PHASES_IN_LAUNCH)[:PHASES_IN_LAUNCH],
        )
        kernel.bind(
            device,
            _blocks(tasks, len(batch), col_tiles, device.sm_count),
            tiling.threads,
            tiling.shared_bytes,
            left=[left.tensor_map(left_boxes, kind, tiling.m, phase) for phase in some],
            right=right_maps,
            schedule=schedule,
            **epilogue_values(epilogue),
        )(left.view.array, right.view.array, epilogue.bias, out)


def _run(problem: Convolution, work: Roles, epilogue: Epilogue) -> bool:
    source, is_pointwise = work.source, phases.is_pointwise(problem)
    device, dtype = device_of(source.array), source.array.dtype
    splits = math_mode_for(dtype, problem.tf32, device) is MathMode.TF32X3
    if not (choice.can_take(work) and choice.pays(work, is_pointwise, splits) and device.has_wgmma):
        return False
    left, right = sources.prepare(work, is_pointwise, splits)
    work = work._replace(source=boxes.in_stages(source))
    is_dense = work.source.channels == source.channels and work.out.has_channel_packs(source.pack)
    job = parts.Job.of(
        work,
        problem.tf32,
        left.reading.is_depth_last(work.is_for_weights),
        right.reading.is_depth_last(work.is_for_weights),
        must_sum=work.is_for_weights and not is_dense,
    )
    plan = tilings.plan(job, device)
    parts.run(work, job, plan.parts, epilogue, partial(_multiply, left, right, plan))
    return True


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> bool:
    return _run(problem, Roles.of(problem, source, w, target, is_for_weights=False), epilogue)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    return _run(problem, Roles.of(problem, x, dw, dy, is_for_weights=True), Epilogue())
