"""Convolution on the GPU. Outputs must not be empty, and must overlap nothing."""

from cupy_kernels._ops.conv.cuda.dispatch import (
    bias_gradient,
    convolve,
    fuses_residual,
    weight_gradient,
)

__all__ = ["bias_gradient", "convolve", "fuses_residual", "weight_gradient"]
