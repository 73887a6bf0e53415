"""Pooling on the GPU."""

from cupy_kernels._cuda.pooling.passes import pool, pool_backward

__all__ = ["pool", "pool_backward"]
