"""Planning and launching the reduce-then-apply kernels of kernels_cu/common/reduce/."""

from cupy_kernels._blocks.reduce.launch import ReduceKernel
from cupy_kernels._blocks.reduce.problem import ReduceTraits, arrange
from cupy_kernels._blocks.reduce.statistics import dot_over, extremes_over, sum_over, variances_over

__all__ = [
    "ReduceKernel",
    "ReduceTraits",
    "arrange",
    "dot_over",
    "extremes_over",
    "sum_over",
    "variances_over",
]
