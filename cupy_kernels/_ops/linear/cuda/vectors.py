"""Dot products and their gradients. With two of M, N and K at 1, a GEMM's tiles would be empty."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.arithmetic import cuda as arithmetic
from cupy_kernels._blocks.reduce import dot_over
from cupy_kernels._types import Array


def can_implement(a: Array, b: Array, out: Array) -> bool:
    """Without an epilogue."""
    is_uniform = a.dtype == b.dtype == out.dtype and a.shape[:-2] == b.shape[:-2] == out.shape[:-2]
    return bool(is_uniform and (*a.shape[-2:], b.shape[-1]).count(1) >= 2)


def multiply(a: Array, b: Array, out: Array) -> None:
    if a.shape[-1] == 1:
        arithmetic.evaluate("multiply", None, out, (a, b))
        return
    with dense.written(out) as dots:
        dot_over(a, b.swapaxes(-1, -2), [a.ndim - 1], range(a.ndim), dots)
