"""Elementwise functions on the GPU."""

from cupy_kernels._blocks.elementwise.kernels import activation, complex_function

__all__ = ["activation", "complex_function"]
