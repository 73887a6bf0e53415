"""Plain sums over some axes."""

from collections.abc import Collection, Sequence

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.reduce.launch import ReduceKernel
from cupy_kernels._blocks.reduce.problem import SUM_ONLY, arrange
from cupy_kernels._types import Array


def sum_over(
    x: Array, axes: Collection[int], order: Sequence[int], sums: Array, divisor: int = 1
) -> None:
    """`sums` is dense, and has the other axes in the sequence in which `order` lists them."""
    order, shape = arrange(x.shape, axes, order)
    kernel = ReduceKernel("common/reduce/sum.cu", "sum_slices", SUM_ONLY, (("Out", sums.dtype),))
    kernel.run(shape, [dense.read(x, order)], [], sums, divisor=divisor)
