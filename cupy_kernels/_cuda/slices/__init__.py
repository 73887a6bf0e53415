"""Running the kernels that are built on kernels_cu/common/slices/."""

from cupy_kernels._cuda.slices.launch import Sweep, arrange
from cupy_kernels._cuda.slices.steps import Demands
from cupy_kernels._cuda.slices.sums import sum_over

__all__ = ["Demands", "Sweep", "arrange", "sum_over"]
