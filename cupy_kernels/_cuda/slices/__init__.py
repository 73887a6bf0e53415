"""Running the kernels that are built on kernels_cu/common/slices/."""

from cupy_kernels._cuda.slices.launch import Sweep, arrange
from cupy_kernels._cuda.slices.steps import SUM_ONLY, Demands

__all__ = ["SUM_ONLY", "Demands", "Sweep", "arrange"]
