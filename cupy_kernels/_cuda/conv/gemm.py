"""Each pass as an implicit GEMM: pack the operands if need be, multiply, and add up the parts."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from cupy_kernels._cuda.conv import phases, relayout, tilings
from cupy_kernels._cuda.conv.activation import ending_template, ending_values
from cupy_kernels._cuda.conv.product import PHASES_IN_LAUNCH, Phase, Pitches, Product, sides
from cupy_kernels._cuda.conv.views import View
from cupy_kernels._cuda.divisor import Divisor, ceil_div, index_type
from cupy_kernels._problems.conv import Convolution, Ending
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import Array, DType, compute_dtype

# Partial sums take at most this many times the bytes of the operands, or else this many bytes.
WORKSPACE_SHARE = 2
SMALL_WORKSPACE = 2**23


@dataclass(frozen=True)
class Layouts(Instance):
    left_depth_last: bool
    right_depth_last: bool
    through_l1: bool
    rows_first: bool
    width: int


class _Pass(NamedTuple):
    """The three arrays in the roles that they have in the forward pass.

    With `is_for_weights`, `weights` is the result and `target` the right operand.
    """

    phases: list[phases.Phase]
    source: View
    weights: View
    target: View
    is_for_weights: bool

    @property
    def right(self) -> View:
        return self.target if self.is_for_weights else self.weights

    @property
    def out(self) -> View:
        return self.weights if self.is_for_weights else self.target

    def writing(self, out: View) -> "_Pass":
        return self._replace(weights=out) if self.is_for_weights else self._replace(target=out)

    @property
    def index_type(self) -> DType:
        source = self.source
        padded = sum(
            abs(step) * max(-meeting.cells.start, meeting.cells.stop - meeting.source_size, 0)
            for phase in self.phases
            for step, meeting in zip(source.steps[3:], phase, strict=True)
        )
        reaches = [max(view.reach, prod(view.shape)) for view in self[1:4]]
        words = 2 ** max(map(phases.cell_bits, self.phases)) // 4
        return index_type(max(*reaches, source.reach + padded, words))

    def layouts(self) -> Layouts:
        out, is_for_weights = self.out, self.is_for_weights
        width = PACK_BYTES // compute_dtype(out.array.dtype).itemsize
        if out.has_channel_packs(width):
            rows_first = is_for_weights
        else:
            rows_first = not out.is_channels_last
            is_whole = phases.pixels_of(self.phases[0]) == out.pixels
            width = width if is_whole and out.has_pixel_packs(width) else 1
        source, right = (view.has_channel_packs(view.pack) for view in (self.source, self.right))
        # Neighbouring taps then share lines of the cache.
        is_narrow = self.source.channels <= 4 * self.source.pack
        return Layouts(
            source != is_for_weights, right != is_for_weights, is_narrow, rows_first, width
        )


def _can_take(all_phases: list[phases.Phase], groups: int, rows: int, cols: int) -> bool:
    """Whether a cell fits a word, and the smallest tiles fit a grid."""
    blocks = groups * PHASES_IN_LAUNCH * ceil_div(rows, 64) * ceil_div(cols, 16)
    return blocks <= MAX_BLOCKS and max(map(phases.cell_bits, all_phases), default=0) <= 64


def _plan(work: _Pass, tf32: bool, cols: int, may_sum: bool, must_sum: bool) -> tilings.Plan:
    source, out, layouts = work.source, work.out, work.layouts()
    products = [
        (source.shape[0] * phases.pixels_of(phase), source.channels * phases.taps_of(phase))
        for phase in work.phases
    ]
    operands = sum(prod(view.shape) for view in work[1:4]) * source.array.itemsize
    part_bytes = prod(out.shape) * compute_dtype(out.array.dtype).itemsize
    most_parts = max(WORKSPACE_SHARE * operands, SMALL_WORKSPACE) // part_bytes
    job = tilings.Job(
        tuple((b, a) if work.is_for_weights else (a, b) for a, b in products),
        cols,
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


def _pitches(work: _Pass) -> Pitches:
    # Columns are the second axis of the weights, and the third of the target.
    of_weights, of_target = work.weights.steps[1::-1], work.target.steps[2:0:-1]
    right, out = (of_target, of_weights) if work.is_for_weights else (of_weights, of_target)
    part = work.out.array.shape[-1]
    return Pitches(right[0], out[0], work.source.steps[1], right[1], out[1], part)


def _multiply(work: _Pass, plan: tilings.Plan, cols: int, ending: Ending) -> None:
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
    groups, col_tiles = work.source.shape[1], ceil_div(cols, tiling.cols)
    recording.allow(steps=len(work.phases))
    for first in range(0, len(work.phases), PHASES_IN_LAUNCH):
        batch = []
        for phase in work.phases[first : first + PHASES_IN_LAUNCH]:
            pixels, taps, bounds = sides(phase, *work[1:4])
            rows, depth = (taps, pixels) if work.is_for_weights else (pixels, taps)
            stages = ceil_div(ceil_div(depth.radix.count, tiling.depth), plan.parts)
            batch.append(Phase(rows, depth, bounds, stages))
        row_tiles = max(ceil_div(phase.rows.radix.count, tiling.rows) for phase in batch)
        counts = col_tiles, groups, len(batch), row_tiles
        listed = (batch * PHASES_IN_LAUNCH)[:PHASES_IN_LAUNCH]
        kernel.bind(
            device_of(out),
            prod(counts) * plan.parts,
            tiling.threads,
            tilings.shared_bytes(tiling),
            product=Product(listed, _pitches(work), cols, *map(Divisor.of, counts)),
            **ending_values(ending),
        )(source, work.right.array, ending.bias, out)


def _run(work: _Pass, tf32: bool, ending: Ending, may_sum: bool, must_sum: bool) -> None:
    cols = work.weights.shape[1]
    plan = _plan(work, tf32, cols, may_sum, must_sum)
    if plan.parts == 1 and not must_sum:
        _multiply(work, plan, cols, ending)
        return
    out = work.out
    if work.is_for_weights:
        # The rows include the source's added channels.
        out = out._replace(shape=(*out.shape[:2], work.source.channels, *out.shape[3:]))
    partials = relayout.partial_sums(out, plan.parts)
    _multiply(work.writing(partials), plan, cols, Ending())
    relayout.sum_parts(partials, ending, work.out)


def convolve(problem: Convolution, source: Array, w: Array, ending: Ending, target: Array) -> bool:
    all_phases, out = phases.phases_of(problem), View.of_images(target, problem.groups)
    if not _can_take(all_phases, problem.groups, len(target) * out.pixels, out.channels):
        return False
    is_covered = sum(map(phases.pixels_of, all_phases)) == out.pixels
    if not is_covered:
        relayout.fill(ending, out)
    if all_phases:
        left, right = relayout.with_packs(
            (View.of_images(source, problem.groups), phases.is_pointwise(problem)),
            (View.of_weights(w, problem.groups, problem.is_transposed), False),
        )
        work = _Pass(all_phases, left, right, out, is_for_weights=False)
        _run(work, problem.tf32, ending, may_sum=is_covered, must_sum=False)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    all_phases, out = phases.phases_of(problem), View.of_weights(dw, problem.groups)
    if not _can_take(all_phases, problem.groups, (out.channels + 7) * out.pixels, out.shape[1]):
        return False
    left, right = relayout.with_packs(
        (View.of_images(x, problem.groups), phases.is_pointwise(problem)),
        (View.of_images(dy, problem.groups), True),
    )
    work = _Pass(all_phases, left, out, right, is_for_weights=True)
    must_sum = not out.has_channel_packs(left.pack)
    _run(work, problem.tf32, Ending(), may_sum=True, must_sum=must_sum)
    return True
