"""Running the kernels that are built on kernels_cu/common/elementwise/map.cuh."""

from cupy_kernels._blocks.elementwise.launch import THREADS, ElementwiseKernel

__all__ = ["THREADS", "ElementwiseKernel"]
