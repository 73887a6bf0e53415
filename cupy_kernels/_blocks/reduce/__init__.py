"""Planning and launching the reduce-then-apply kernels of kernels_cu/common/reduce/."""

from cupy_kernels._blocks.reduce.launch import ReduceKernel
from cupy_kernels._blocks.reduce.problem import ReduceTraits, arrange
from cupy_kernels._blocks.reduce.sums import sum_over

__all__ = ["ReduceKernel", "ReduceTraits", "arrange", "sum_over"]
