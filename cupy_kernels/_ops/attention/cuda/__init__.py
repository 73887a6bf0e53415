"""Attention on the GPU. docs/attention.md explains the kernels."""

from cupy_kernels._ops.attention.cuda.backward import attention_backward
from cupy_kernels._ops.attention.cuda.forward import attention

__all__ = ["attention", "attention_backward"]
