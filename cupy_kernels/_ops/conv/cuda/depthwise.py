"""Launching the depthwise kernels, which also take groups of a few channels."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, ceil_power_of_two
from cupy_kernels._blocks.window import UNIT_AXIS
from cupy_kernels._ops.conv.cuda import relayout, stencils, units
from cupy_kernels._ops.conv.cuda.activation import epilogue_template, epilogue_values
from cupy_kernels._ops.conv.cuda.partials import PartShape
from cupy_kernels._ops.conv.cuda.views import THREADS, Strides, View
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype

# Rounding errors grow along one chain of sums.
MOST_TERMS = 4096
MOST_WEIGHT_TERMS = 512


class WeightSets(NamedTuple):
    count: int  # type: ignore[assignment]
    blocks: Divisor
    source_chunks: Divisor
    strides: Strides
    part_shape: PartShape
    tiles_each: int


def _arranged(weights: View, unit: units.Unit) -> Array:
    """In the order that depthwise.cu reads."""
    w, (groups, targets, sources, *taps), (group, target, source, *tap) = weights
    shape = groups, targets // unit.targets, unit.targets, sources, *taps
    steps = group, target * unit.targets, target, source, *tap
    w = device_of(w).cupy.ndarray(shape, w.dtype, w.data, [step * w.itemsize for step in steps])
    order = [3, 4, 5, 6, 0, 1, 2] if unit.is_channels_last else [0, 1, 3, 4, 5, 6, 2]
    if dense.is_dense(w, order) and dense.widest_pack(w) >= unit.groups * unit.targets:
        return w
    dense.copy(w, copy := dense.empty(w, shape, w.dtype, order))
    return copy


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> bool:
    order = dense.image_order(target if source.shape[1] == 1 else source)
    plan = stencils.plan(problem, source, target, order, is_for_weights=False)
    if plan is None:
        return False
    job, unit, depth, _ = plan
    spread = prod(axis.stride for axis in problem.axes) if problem.is_transposed else 1
    if job.sources * problem.taps > MOST_TERMS * spread:
        return False
    weights = _arranged(View.of_weights(w, problem.groups, problem.is_transposed), unit)
    source = dense.read(source, order)
    with dense.written(target, order) as result:
        stencil = plan.stencil(source, result)
        kernel = Kernel(
            "conv/depthwise.cu",
            "conv_depthwise",
            THREADS,
            units.min_blocks(job, unit),
            **epilogue_template(epilogue, source.dtype, target.dtype),
            Index=stencils.index_type_for(problem, source, target, w),
            U=unit,
            kTransposed=problem.is_transposed,
            kSingle=job.sources == unit.sources and depth == UNIT_AXIS,
        )
        blocks, values = ceil_div(stencil.count, THREADS), epilogue_values(epilogue)
        launch = kernel.bind(device_of(target), blocks, THREADS, stencil=stencil, **values)
        launch(source, weights, epilogue.bias, result)
    return True


def _sets_in_block(sets: int, is_channels_last: bool) -> int:
    """Channels-last puts different sets on neighbouring lanes. Few of those should stay idle."""
    choices = (32, 16, 8) if is_channels_last else (1,)
    fewest = min(ceil_power_of_two(sets), choices[-1])
    return next((n for n in choices if -sets % n <= sets // 8), fewest)


def _parts(unit: units.Unit, rounds: int, set_blocks: int, resident: int) -> int:
    """Into how many parts to cut each thread's `rounds` tiles, so that blocks fill whole waves."""
    fewest = ceil_div(rounds, max(MOST_WEIGHT_TERMS // (unit.height.tile * unit.width.tile), 1))
    first = ceil_div(fewest * set_blocks, resident)
    fills = (
        min(max(waves * resident // set_blocks, fewest), rounds)
        for waves in range(first, first + 6)
    )

    def time(parts: int) -> float:
        # Merging a block's sums takes about half as long as a tile.
        return ceil_div(parts * set_blocks, resident) * (ceil_div(rounds, parts) + 0.5)

    return min(fills, key=time)


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    order = dense.image_order(dy if x.shape[1] == 1 else x)
    plan = stencils.plan(problem, x, dy, order, is_for_weights=True)
    if plan is None:
        return False
    job, unit, depth, _ = plan
    device, x, dy = device_of(dw), dense.read(x, order), dense.read(dy, order)
    stencil, chunks = plan.stencil(x, dy), job.sources // unit.sources
    sets = job.units(unit) * chunks * depth.window
    in_block = _sets_in_block(sets, job.is_channels_last)
    set_blocks, rounds = ceil_div(sets, in_block), ceil_div(stencil.count, THREADS // in_block)
    min_blocks = units.min_blocks(job, unit)
    parts = _parts(unit, rounds, set_blocks, min_blocks * device.sm_count)

    # Partial sums are packed along the longest of the three kinds of channel.
    weights = View.of_weights(dw, problem.groups)
    longest = max(range(3), key=weights.shape.__getitem__)
    weights = weights.swapped(longest, 2)
    partials = relayout.partial_sums(weights, parts)
    strides = plan.turned(partials.swapped(longest, 2)).strides
    kernel = Kernel(
        "conv/depthwise_weights.cu",
        "conv_depthwise_weights",
        THREADS,
        min_blocks,
        T=dw.dtype,
        Index=stencils.index_type_for(problem, x, dy, dw),
        U=unit,
        kSets=in_block,
        kRagged=bool(job.height.outputs % unit.height.tile or job.width.outputs % unit.width.tile),
    )
    kernel.bind(
        device,
        set_blocks * parts,
        THREADS,
        THREADS // 32 * unit.taps * unit.pairs * in_block * compute_dtype(dw.dtype).itemsize,
        stencil=stencil,
        sets=WeightSets(
            sets,
            Divisor.of(set_blocks),
            Divisor.of(chunks),
            strides,
            PartShape.of(partials, weights),
            ceil_div(rounds, parts),
        ),
    )(x, dy, partials.array)
    relayout.sum_parts(partials, Epilogue(), weights)
    return True
