"""Gather and scatter on the GPU. No array may be empty."""

from cupy_kernels._ops.indexing.cuda.gather import gather
from cupy_kernels._ops.indexing.cuda.indices import check
from cupy_kernels._ops.indexing.cuda.scatter import scatter

__all__ = ["check", "gather", "scatter"]
