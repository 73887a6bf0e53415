"""The depthwise kernels, which also take groups of a few channels."""

from cupy_kernels._ops.conv.cuda.depthwise.launch import convolve, weight_gradient

__all__ = ["convolve", "weight_gradient"]
