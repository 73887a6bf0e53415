"""Plain sums over some axes."""

from collections.abc import Collection, Sequence

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.reduce.launch import Sweep, arrange
from cupy_kernels._blocks.reduce.steps import SUM_ONLY
from cupy_kernels._types import Array

_SUM = Sweep("common/reduce/sum.cu", "sum_slices", SUM_ONLY)


def sum_over(
    x: Array, axes: Collection[int], order: Sequence[int], sums: Array, divisor: int = 1
) -> None:
    """`sums` is dense, and has the other axes in the sequence in which `order` lists them."""
    order, view = arrange(x.shape, axes, order)
    _SUM.run(view, (dense.read(x, order), None, None), sums, divisor=divisor)
