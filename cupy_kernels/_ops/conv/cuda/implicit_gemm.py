"""A pass of a convolution as D = A x B, for both the sm80 and the sm90 kernel."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.problem import GemmProblem
from cupy_kernels._ops.conv.cuda import im2col, partials
from cupy_kernels._ops.conv.cuda.im2col import Im2colMode, PaddingMask
from cupy_kernels._ops.conv.cuda.subconvs import SubConv, pixels_of, subconvs_of, taps_of
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._types import Array, compute_dtype


class Im2colStrides(NamedTuple):
    b_n: int
    d_n: int
    a_group: int
    b_group: int
    d_group: int
    d_slice: int


class ImplicitGemm(NamedTuple):
    """A is always the im2col matrix of `input`.

    pass    input  weights  output
    fprop   x      w, B     y, D
    dgrad   dy     w, B     dx, D
    wgrad   x      dw, D    dy, B
    """

    subconvs: list[SubConv]
    input: View
    weights: View
    output: View
    is_wgrad: bool

    @classmethod
    def of(
        cls, problem: Convolution, input: Array, w: Array, output: Array, is_wgrad: bool
    ) -> "ImplicitGemm":
        return cls(
            subconvs_of(problem),
            View.of_images(input, problem.groups),
            View.of_weights(w, problem.groups, problem.is_transposed),
            View.of_images(output, problem.groups),
            is_wgrad,
        )

    @property
    def views(self) -> tuple[View, View, View]:
        return self.input, self.weights, self.output

    @property
    def b(self) -> View:
        return self.output if self.is_wgrad else self.weights

    @property
    def d(self) -> View:
        return self.weights if self.is_wgrad else self.output

    @property
    def n(self) -> int:
        return self.weights.shape[1]

    @property
    def groups(self) -> int:
        return self.input.shape[1]

    @property
    def subproblems(self) -> tuple[tuple[int, int], ...]:
        """M and K of each sub-convolution."""
        images, channels = self.input.shape[0], self.input.channels
        pairs = ((images * pixels_of(s), channels * taps_of(s)) for s in self.subconvs)
        return tuple((taps, pixels) if self.is_wgrad else (pixels, taps) for pixels, taps in pairs)

    @property
    def has_gaps(self) -> bool:
        """Whether no tap reaches some output pixels."""
        return sum(map(pixels_of, self.subconvs)) < self.output.pixels

    @property
    def strides(self) -> Im2colStrides:
        both = self.weights.strides[:2], self.output.strides[1:3]
        (b_group, b_n), (d_group, d_n) = both[::-1] if self.is_wgrad else both
        # A workspace has a row for each slice. Any other D has one slice, and never uses this.
        d_slice = self.d.array.shape[-1]
        return Im2colStrides(b_n, d_n, self.input.strides[1], b_group, d_group, d_slice)

    def modes(self, subconv: SubConv) -> tuple[Im2colMode, Im2colMode, PaddingMask]:
        """M and K."""
        pixels, taps, padding = im2col.modes(subconv, *self.views)
        return (taps, pixels, padding) if self.is_wgrad else (pixels, taps, padding)

    def store_layout(self, *widths: int) -> tuple[bool, int]:
        """Whether D is M-major, and the first of these store widths that it allows, or else 1."""
        d = self.d
        has_every_pixel = pixels_of(self.subconvs[0]) == d.pixels
        for width in widths:
            if d.has_channel_packs(width):
                return self.is_wgrad, width
            if has_every_pixel and d.has_pixel_packs(width):
                return True, width
        return not d.is_channels_last, 1

    def _max_slices(self) -> int:
        # The reduction would read the gaps, which no slice writes.
        if self.has_gaps:
            return 1
        operand_bytes = sum(prod(view.shape) for view in self.views) * self.input.array.itemsize
        slice_bytes = prod(self.d.shape) * compute_dtype(self.d.array.dtype).itemsize
        return split_k.max_slices(operand_bytes, slice_bytes)

    def gemm_problem(
        self, tf32: bool, a_k_major: bool, b_k_major: bool, needs_reduction: bool
    ) -> GemmProblem:
        return GemmProblem(
            self.subproblems,
            self.n,
            self.input.array.dtype,
            tf32,
            self.groups,
            a_k_major,
            b_k_major,
            self.is_wgrad,
            self._max_slices(),
            needs_reduction,
        )

    def run(
        self,
        launch: Callable[["ImplicitGemm", Epilogue], None],
        epilogue: Epilogue,
        slices: int,
        needs_reduction: bool,
    ) -> None:
        """Launch the GEMM, into D or else into a split-K workspace that is then reduced."""
        if self.has_gaps:
            partials.fill(epilogue, self.d)
        if slices == 1 and not needs_reduction:
            launch(self, epilogue)
            return
        # In wgrad, M includes the channels that the input was padded with.
        padded = self.d.with_channels(self.input.channels) if self.is_wgrad else self.d
        workspace = split_k.empty_workspace(padded.matrices, slices)
        d = padded.view_of(workspace)
        launch(self._replace(weights=d) if self.is_wgrad else self._replace(output=d), Epilogue())
        partials.reduce(workspace, epilogue, self.d)
