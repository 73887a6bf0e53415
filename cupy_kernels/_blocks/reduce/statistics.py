"""Sums, dot products, extremes and variances over some axes.

Each result is dense, and has the other axes in the sequence in which `order` lists them.
"""

from collections.abc import Collection, Sequence
from math import sqrt

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.reduce.launch import ReduceKernel
from cupy_kernels._blocks.reduce.problem import SUM_ONLY, ReduceTraits, arrange, count_unit
from cupy_kernels._types import Array

_FILE = "common/reduce/statistics.cu"


def sum_over(
    x: Array, axes: Collection[int], order: Sequence[int], sums: Array, divisor: int = 1
) -> None:
    order, shape = arrange(x.shape, axes, order)
    kernel = ReduceKernel("common/reduce/sum.cu", "sum_slices", SUM_ONLY, (("Out", sums.dtype),))
    kernel.run(shape, [dense.read(x, order)], [], sums, divisor=divisor)


def dot_over(
    a: Array,
    b: Array,
    axes: Collection[int],
    order: Sequence[int],
    dots: Array,
    *,
    skips_zeros: bool = False,
) -> None:
    """`a` and `b` have one shape and dtype."""
    order, shape = arrange(a.shape, axes, order)
    template = ("Out", dots.dtype), ("kSkipsZeros", skips_zeros)
    kernel = ReduceKernel("common/reduce/dot.cu", "dot", ReduceTraits(2, 1, 0), template)
    kernel.run(shape, [dense.read(a, order), dense.read(b, order)], [], dots)


def extremes_over(
    x: Array,
    axes: Collection[int],
    order: Sequence[int],
    extremes: Array,
    ties: Array,
    is_min: bool,
) -> None:
    """`ties` gets how many elements equal each extreme, in the compute type."""
    order, shape = arrange(x.shape, axes, order)
    kernel = ReduceKernel(_FILE, "slice_extremes", ReduceTraits(1, 2, 0), (("kMinimum", is_min),))
    kernel.run(shape, [dense.read(x, order)], [], extremes, ties)


def variances_over(
    x: Array,
    axes: Collection[int],
    order: Sequence[int],
    variances: Array,
    means: Array,
    ddof: float,
) -> None:
    """Both results have the compute type."""
    order, shape = arrange(x.shape, axes, order)
    count = x.size // shape.slices
    ReduceKernel(_FILE, "slice_variances", ReduceTraits(1, 3, 0)).run(
        shape,
        [dense.read(x, order)],
        [],
        variances,
        means,
        root_of_unit=sqrt(count_unit(count)),
        correction=count / (count - ddof) if count > ddof else float("inf"),
    )
