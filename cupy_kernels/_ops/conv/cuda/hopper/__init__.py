"""The implicit GEMM on sm_90a, with wgmma and the copy engine."""

from cupy_kernels._ops.conv.cuda.hopper.gemm import convolve, weight_gradient

__all__ = ["convolve", "weight_gradient"]
