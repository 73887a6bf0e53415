"""Launching the depthwise kernels, which also take groups of a few channels."""

from math import prod
from typing import NamedTuple

from cupy_kernels._cuda import dense
from cupy_kernels._cuda.conv import relayout, units
from cupy_kernels._cuda.conv.activation import ending_template, ending_values
from cupy_kernels._cuda.conv.geometry import Slide
from cupy_kernels._cuda.conv.views import THREADS, Strides, View
from cupy_kernels._cuda.divisor import Divisor, ceil_div, ceil_power_of_two, index_type
from cupy_kernels._problems.conv import Convolution, Ending
from cupy_kernels._problems.window import UNIT_AXIS, WindowAxis
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType, compute_dtype

# Rounding errors grow along one chain of sums.
MOST_TERMS = 4096
MOST_WEIGHT_TERMS = 512


class Image(NamedTuple):
    strides: Strides
    rows: int
    cols: int


class Stencil(NamedTuple):
    source: Image
    target: Image
    depth: Slide
    source_channels: int
    target_chunks: Divisor
    units: Divisor
    tiles: list[Divisor]
    count: int  # type: ignore[assignment]


class WeightSets(NamedTuple):
    count: int  # type: ignore[assignment]
    blocks: Divisor
    source_chunks: Divisor
    strides: Strides
    part_size: int
    tiles_each: int


class _Plan(NamedTuple):
    """With `is_upright`, the rows of a large 2-D window are walked as its depth, not unrolled."""

    job: units.Job
    unit: units.Unit
    depth: WindowAxis
    is_upright: bool

    def turned(self, view: View) -> View:
        return view.swapped(3, 4) if self.is_upright else view

    def stencil(self, source: Array, target: Array) -> Stencil:
        job, unit = self.job, self.unit
        views = [self.turned(View.of_images(array, job.groups)) for array in (source, target)]
        tiles = views[1].shape[3], *job.tiles(unit)
        return Stencil(
            Image(views[0].strides, *views[0].shape[4:]),
            Image(views[1].strides, *views[1].shape[4:]),
            Slide.of(self.depth, job.is_transposed),
            job.sources,
            Divisor.of(job.targets // unit.targets),
            Divisor.of(job.units(unit)),
            list(map(Divisor.of, tiles)),
            len(target) * prod(tiles) * (1 if job.is_for_weights else job.units(unit)),
        )


def _index_type(problem: Convolution, *arrays: Array) -> DType:
    """Threads also work out where padding would lie."""
    padded = prod(a.low + a.size + a.span + 8 * a.stride for a in problem.axes)
    return index_type(max(array.size + padded * array.shape[1] for array in arrays))


def _pack(array: Array, order: list[int]) -> int:
    """That of the array, or of its stand-in."""
    is_kept = dense.is_dense(array, order)
    return dense.widest_pack(array) if is_kept else PACK_BYTES // int(array.itemsize)


def _plan(
    problem: Convolution, source: Array, target: Array, order: list[int], is_for_weights: bool
) -> _Plan | None:
    for is_upright in (False, True)[: 1 + (problem.axes[0] == UNIT_AXIS)]:
        depth, height, width = problem.axes
        depth, height = (height, depth) if is_upright else (depth, height)
        job = units.Job(
            height,
            width,
            problem.is_transposed,
            is_for_weights,
            len(target) * (depth.size if problem.is_transposed else depth.outputs),
            problem.groups,
            source.shape[1] // problem.groups,
            target.shape[1] // problem.groups,
            order[-1] == 1,
            _pack(source, order),
            _pack(target, order),
            source.itemsize,
        )
        if unit := units.best_unit(job, device_of(source).multiprocessors):
            return _Plan(job, unit, depth, is_upright)
    return None


def _arranged(weights: View, unit: units.Unit) -> Array:
    """In the order that depthwise.cu reads."""
    (groups, targets, sources, *taps), (group, target, source, *tap) = weights[1:]
    shape = groups, targets // unit.targets, unit.targets, sources, *taps
    strides = [
        n * weights.array.itemsize for n in (group, target * unit.targets, target, source, *tap)
    ]
    w = device_of(weights.array).cupy.ndarray(
        shape, weights.array.dtype, weights.array.data, strides
    )
    order = [3, 4, 5, 6, 0, 1, 2] if unit.is_channels_last else [0, 1, 3, 4, 5, 6, 2]
    if dense.is_dense(w, order) and dense.widest_pack(w) >= unit.groups * unit.targets:
        return w
    dense.copy(w, copy := dense.empty(w, shape, w.dtype, order))
    return copy


def convolve(problem: Convolution, source: Array, w: Array, ending: Ending, target: Array) -> bool:
    order = dense.image_order(target if source.shape[1] == 1 else source)
    plan = _plan(problem, source, target, order, is_for_weights=False)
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
            **ending_template(ending, source.dtype, target.dtype),
            Index=_index_type(problem, source, target, w),
            U=unit,
            kTransposed=problem.is_transposed,
            kSingle=job.sources == unit.sources and depth == UNIT_AXIS,
        )
        blocks = ceil_div(stencil.count, THREADS)
        kernel.bind(device_of(target), blocks, THREADS, stencil=stencil, **ending_values(ending))(
            source, weights, ending.bias, result
        )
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
    plan = _plan(problem, x, dy, order, is_for_weights=True)
    if plan is None:
        return False
    job, unit, depth, _ = plan
    device, x, dy = device_of(dw), dense.read(x, order), dense.read(dy, order)
    stencil, chunks = plan.stencil(x, dy), job.sources // unit.sources
    sets = job.units(unit) * chunks * depth.window
    in_block = _sets_in_block(sets, job.is_channels_last)
    set_blocks, rounds = ceil_div(sets, in_block), ceil_div(stencil.count, THREADS // in_block)
    min_blocks = units.min_blocks(job, unit)
    parts = _parts(unit, rounds, set_blocks, min_blocks * device.multiprocessors)

    # Partial sums are packed along the longest of the three kinds of channel.
    weights = View.of_weights(dw, problem.groups)
    longest = max(range(3), key=weights.shape.__getitem__)
    partials = relayout.partial_sums(weights.swapped(longest, 2), parts)
    strides = plan.turned(partials.swapped(longest, 2)).strides
    kernel = Kernel(
        "conv/depthwise_weights.cu",
        "conv_depthwise_weights",
        THREADS,
        min_blocks,
        T=dw.dtype,
        Index=_index_type(problem, x, dy, dw),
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
            partials.array.shape[1],
            ceil_div(rounds, parts),
        ),
    )(x, dy, partials.array)
    relayout.sum_parts(partials, Ending(), weights.swapped(longest, 2))
    return True
