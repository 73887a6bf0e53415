"""Running the kernels that are built on kernels_cu/common/slices/."""

from cupy_kernels._cuda.slices.launch import Sweep, arrange
from cupy_kernels._cuda.slices.steps import Demands

__all__ = ["Demands", "Sweep", "arrange"]
