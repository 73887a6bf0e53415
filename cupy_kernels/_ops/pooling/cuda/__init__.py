"""Pooling on the GPU."""

from cupy_kernels._ops.pooling.cuda.separable import pool, pool_backward

__all__ = ["pool", "pool_backward"]
