"""A batch of dense GEMMs, as both the sm80 and the sm90 kernel see it."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.gemm import packing, split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.math_mode import MathMode, math_mode_for
from cupy_kernels._blocks.gemm.matrices import Matrices
from cupy_kernels._blocks.gemm.problem import GemmProblem
from cupy_kernels._runtime.device import Device, device_of
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._types import Array, DType, compute_dtype


def is_k_major(operand: Matrices) -> bool:
    """A single row or column counts as lying along its length."""
    return operand.is_row_major or operand.rows == 1


def as_stored(operand: Matrices, k_major: bool) -> Matrices:
    """With its contiguous mode as the columns."""
    return operand if k_major else operand.transposed


def distinct(matrices: Matrices) -> Matrices:
    """Without the repeats of a broadcast batch."""
    batch = (size if stride else 1 for size, stride in zip(*matrices[1:], strict=True))
    return matrices._replace(shape=(next(batch), next(batch), *matrices.shape[2:]))


def _packed(
    operand: Matrices, k_major: bool, dtype: DType, alignment: int, is_3xtf32: bool
) -> tuple[Matrices, PendingLaunch]:
    """A copy of the same shape, whose contiguous mode is followed by zeros."""
    source = distinct(as_stored(operand, k_major))
    copy, pending = packing.packed(source, dtype, alignment, is_3xtf32)
    strides = tuple(stride * (size > 1) for size, stride in zip(*copy[1:], strict=True))
    stored = Matrices(copy.array, as_stored(operand, k_major).shape, (*strides[:3], 1))
    return as_stored(stored, k_major), pending


class Gemm(NamedTuple):
    """A is M x K, B is N x K and D is M x N. An operand that is not of `dtype` is rounded to it.

    `padded` is as in `Product`.
    """

    a: Matrices
    b: Matrices
    d: Matrices
    epilogue: Epilogue
    dtype: DType
    tf32: bool
    padded: Array | None

    @property
    def transposed(self) -> "Gemm":
        """The same work, with the roles of A and B swapped."""
        d, epilogue = self.d.transposed, self.epilogue.transposed
        return self._replace(a=self.b, b=self.a, d=d, epilogue=epilogue)

    @property
    def device(self) -> Device:
        return device_of(self.d.array)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.a.rows, self.b.rows, self.a.cols

    @property
    def is_3xtf32(self) -> bool:
        return math_mode_for(self.dtype, self.tf32, self.device) is MathMode.TF32X3

    def has_whole_packs(self, stored: Matrices) -> bool:
        """Whether cp.async can load an operand's rows as they are."""
        is_padded = self.padded is not None and stored.array.data.ptr == self.padded.data.ptr
        return (stored.rounded_up if is_padded else stored).has_packs(stored.pack)

    def store_layout(self, *widths: int) -> tuple[bool, int]:
        """Whether D is M-major, and the first of these store widths that it allows, or else 1."""
        is_m_major = not is_k_major(self.d)
        return is_m_major, next(filter(as_stored(self.d, not is_m_major).has_packs, widths), 1)

    def problem(self, a_k_major: bool, b_k_major: bool) -> GemmProblem:
        m, n, k = self.sizes
        operand_bytes = sum(prod(matrices.shape) for matrices in self[:3]) * self.dtype.itemsize
        slice_bytes = prod(self.d.shape) * compute_dtype(self.dtype).itemsize
        return GemmProblem(
            ((m, k),),
            n,
            self.dtype,
            self.tf32,
            self.d.batch,
            a_k_major,
            b_k_major,
            is_wgrad=not (a_k_major or b_k_major),
            max_slices=split_k.max_slices(operand_bytes, slice_bytes),
        )

    def with_packed(
        self, majors: Sequence[bool], copies: Sequence[bool], alignment: int, splits_b: bool = False
    ) -> "Gemm":
        """Packs whichever of A and B `copies` says, in one launch. `splits_b` is for 3xTF32."""
        operands, launches = [self.a, self.b], []
        for i, splits in enumerate((False, splits_b)):
            if copies[i]:
                operands[i], work = _packed(operands[i], majors[i], self.dtype, alignment, splits)
                launches.append(work)
        launch(self.device, *launches)
        return self._replace(a=operands[0], b=operands[1])

    def run_in_slices(self, run: Callable[["Gemm", int], None], slices: int) -> None:
        """Into D, or else into a split-K workspace. `run` is given the stride of its slices."""
        if slices == 1:
            run(self, 0)
            return
        workspace = split_k.empty_workspace(self.d, slices)
        run(self._replace(d=workspace, epilogue=Epilogue()), workspace.array.shape[1])
        split_k.reduce(workspace, self.d, self.epilogue)
