"""Which array is which matrix of an implicit GEMM, and how each lies in memory."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div, index_type
from cupy_kernels._ops.conv.cuda import phases
from cupy_kernels._ops.conv.cuda.product import Phase, Pitches, sides
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._types import Array, DType, compute_dtype


@dataclass(frozen=True)
class Layouts(Instance):
    left_depth_last: bool
    right_depth_last: bool
    through_l1: bool
    rows_first: bool
    width: int


class Roles(NamedTuple):
    """The three arrays in the roles that they have in the forward pass.

    With `is_for_weights`, `weights` is the result and `target` the right operand.
    """

    all_phases: list[phases.Phase]
    source: View
    weights: View
    target: View
    is_for_weights: bool

    @classmethod
    def of(
        cls, problem: Convolution, source: Array, w: Array, target: Array, is_for_weights: bool
    ) -> "Roles":
        return cls(
            phases.phases_of(problem),
            View.of_images(source, problem.groups),
            View.of_weights(w, problem.groups, problem.is_transposed),
            View.of_images(target, problem.groups),
            is_for_weights,
        )

    @property
    def right(self) -> View:
        return self.target if self.is_for_weights else self.weights

    @property
    def out(self) -> View:
        return self.weights if self.is_for_weights else self.target

    @property
    def cols(self) -> int:
        return self.weights.shape[1]

    @property
    def groups(self) -> int:
        return self.source.shape[1]

    @property
    def products(self) -> tuple[tuple[int, int], ...]:
        """The rows and the depth of each phase."""
        images, channels = self.source.shape[0], self.source.channels
        pairs = (
            (images * phases.pixels_of(p), channels * phases.taps_of(p)) for p in self.all_phases
        )
        return tuple((b, a) if self.is_for_weights else (a, b) for a, b in pairs)

    @property
    def has_gaps(self) -> bool:
        """Whether no tap reaches some pixels of the target."""
        return sum(map(phases.pixels_of, self.all_phases)) < self.target.pixels

    @property
    def views(self) -> tuple[View, View, View]:
        return self.source, self.weights, self.target

    def writing(self, out: View) -> "Roles":
        return self._replace(weights=out) if self.is_for_weights else self._replace(target=out)

    @property
    def index_type(self) -> DType:
        source = self.source
        padded = sum(
            abs(step) * max(-meeting.cells.start, meeting.cells.stop - meeting.source_size, 0)
            for phase in self.all_phases
            for step, meeting in zip(source.steps[3:], phase, strict=True)
        )
        reaches = [max(view.reach, prod(view.shape)) for view in self.views]
        words = 2 ** max(map(phases.cell_bits, self.all_phases)) // 4
        return index_type(max(*reaches, source.reach + padded, words))

    def way_out(self, *widths: int) -> tuple[bool, int]:
        """Whether the result's rows are the nearer in memory, and how many go in one access."""
        out = self.out
        is_whole = phases.pixels_of(self.all_phases[0]) == out.pixels
        for width in widths:
            if out.has_channel_packs(width):
                return self.is_for_weights, width
            if is_whole and out.has_pixel_packs(width):
                return True, width
        return not out.is_channels_last, 1

    def layouts(self) -> Layouts:
        is_for_weights = self.is_for_weights
        rows_first, width = self.way_out(PACK_BYTES // compute_dtype(self.out.array.dtype).itemsize)
        source, right = (view.has_channel_packs(view.pack) for view in (self.source, self.right))
        # Neighbouring taps then share lines of the cache.
        is_narrow = self.source.channels <= 4 * self.source.pack
        return Layouts(
            source != is_for_weights, right != is_for_weights, is_narrow, rows_first, width
        )

    def pitches(self) -> Pitches:
        both = self.weights.steps[:2], self.target.steps[1:3]
        (right_group, right_col), (out_group, out_col) = both[::-1] if self.is_for_weights else both
        # Partial sums have a row for each part, and any other result has only one part.
        out_part = self.out.array.shape[-1]
        return Pitches(right_col, out_col, self.source.steps[1], right_group, out_group, out_part)

    def phase(self, phase: phases.Phase, stage_depth: int, parts: int) -> Phase:
        pixels, taps, bounds = sides(phase, self.source, self.weights, self.target)
        rows, depth = (taps, pixels) if self.is_for_weights else (pixels, taps)
        return Phase(rows, depth, bounds, ceil_div(ceil_div(depth.radix.count, stage_depth), parts))
