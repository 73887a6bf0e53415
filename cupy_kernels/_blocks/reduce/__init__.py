"""Running the kernels that are built on kernels_cu/common/reduce/."""

from cupy_kernels._blocks.reduce.launch import Sweep, arrange
from cupy_kernels._blocks.reduce.steps import Demands
from cupy_kernels._blocks.reduce.sums import sum_over

__all__ = ["Demands", "Sweep", "arrange", "sum_over"]
