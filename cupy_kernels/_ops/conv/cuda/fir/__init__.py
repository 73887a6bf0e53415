"""The FIR kernel, for long filters and few channels. It takes every problem, and any dtypes."""

from cupy_kernels._ops.conv.cuda.fir.passes import convolve, weight_gradient

__all__ = ["convolve", "weight_gradient"]
