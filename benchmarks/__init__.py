"""Timing cupy_kernels against PyTorch. docs/speed.md describes the method."""
