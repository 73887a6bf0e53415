"""From arrays with any batch axes to GEMM operands, which have two.

As in a tensor contraction, an axis that only two of the three arrays have can join M, N or K.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.gemm.matrices import Matrices
from cupy_kernels._blocks.layout import element_strides, merged_stride
from cupy_kernels._types import Array, Shape

# Fewer rows or columns would leave most of a tile empty, so they take in the batch even by a copy.
MIN_BATCHED_EXTENT = 64

# The axes that make up the outer batch, the inner batch, the rows and the columns.
Modes: TypeAlias = Sequence[Sequence[int]]


class _Tensor(NamedTuple):
    """An array with the lengths of its broadcast. Strides count elements."""

    array: Array
    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, array: Array, batch: Shape) -> "_Tensor":
        return cls(array, (*batch, *array.shape[-2:]), element_strides(array))

    def stride_of(self, axes: Sequence[int]) -> int | None:
        return merged_stride(self.shape, self.strides, axes)

    def merges(self, *modes: Sequence[int]) -> bool:
        return None not in map(self.stride_of, modes)

    def dense_order(self, modes: Modes) -> list[int]:
        """For a copy that stays row-major or column-major."""
        *batch, rows, cols = modes
        is_column_major = 0 < abs(self.strides[-2]) < abs(self.strides[-1])
        matrix = (cols, rows) if is_column_major else (rows, cols)
        used = [axis for axes in (*batch, *matrix) for axis in axes]
        return [axis for axis in range(len(self.shape)) if axis not in used] + used

    def matrices(self, modes: Modes) -> Matrices:
        shape = tuple(prod(self.shape[axis] for axis in axes) for axes in modes)
        return Matrices(self.array, shape, tuple(self.stride_of(axes) or 0 for axes in modes))

    def readable(self, modes: Modes) -> "_Tensor":
        if self.merges(*modes):
            return self
        used = {axis for axes in modes for axis in axes}
        shape = tuple(size if axis in used else 1 for axis, size in enumerate(self.shape))
        copy = dense.empty(self.array, shape, self.array.dtype, self.dense_order(modes))
        dense.copy(self.array, copy)
        return _Tensor.of(copy, self.shape[:-2])


def _modes(a: _Tensor, b: _Tensor, d: _Tensor) -> tuple[Modes, Modes, Modes]:
    """`b` is N x K."""
    row, col = len(a.shape) - 2, len(a.shape) - 1
    axes = [axis for axis in range(row) if a.shape[axis] > 1]
    not_in_a, not_in_b, not_in_d = (
        [axis for axis in axes if tensor.array.shape[axis] == 1] for tensor in (a, b, d)
    )

    def joined(others: list[int], operand: _Tensor, d_axis: int) -> list[int]:
        is_free = operand.merges([*others, row]) and d.merges([*others, d_axis])
        return others if is_free or operand.shape[row] < MIN_BATCHED_EXTENT else []

    in_m, in_n = joined(not_in_b, a, row), joined(not_in_a, b, col)
    batch = [axis for axis in axes if axis not in in_m + in_n + not_in_d]

    def copied(split: int) -> int:
        return sum(t.array.size for t in (a, b, d) if not t.merges(batch[:split], batch[split:]))

    split = min(range(len(batch) + 1), key=copied)
    outer, inner, m, k = batch[:split], batch[split:], [*in_m, row], [*not_in_d, col]
    return (outer, inner, m, k), (outer, inner, [*in_n, row], k), (outer, inner, m, [*in_n, col])


@contextmanager
def as_matrices(a: Array, b: Array, out: Array) -> Iterator[tuple[Matrices, Matrices, Matrices]]:
    """A as M x K, B as N x K, and D as M x N. What does not merge is copied."""
    batch = tuple(map(max, a.shape[:-2], b.shape[:-2]))
    left, right, d = (_Tensor.of(array, batch) for array in (a, b.swapaxes(-1, -2), out))
    a_modes, b_modes, d_modes = _modes(left, right, d)
    with ExitStack() as stack:
        if not d.merges(*d_modes):
            d = _Tensor.of(stack.enter_context(dense.written(out, d.dense_order(d_modes))), batch)
        yield (
            left.readable(a_modes).matrices(a_modes),
            right.readable(b_modes).matrices(b_modes),
            d.matrices(d_modes),
        )
