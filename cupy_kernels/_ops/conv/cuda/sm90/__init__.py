"""The implicit GEMM on sm_90a, with wgmma and TMA."""

from cupy_kernels._ops.conv.cuda.sm90.launch import convolve, weight_gradient

__all__ = ["convolve", "weight_gradient"]
