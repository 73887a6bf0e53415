"""Dot products and their gradients. With two of M, N and K at 1, a GEMM's tiles would be empty."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits, arrange
from cupy_kernels._types import Array

_DOT = ReduceKernel("linear/dot.cu", "dot", ReduceTraits(2, state_reals=1, coefficient_reals=0))


def can_implement(a: Array, b: Array, out: Array) -> bool:
    """Without an epilogue."""
    is_uniform = a.dtype == b.dtype == out.dtype and a.shape[:-2] == b.shape[:-2] == out.shape[:-2]
    return bool(is_uniform and (*a.shape[-2:], b.shape[-1]).count(1) >= 2)


def multiply(a: Array, b: Array, out: Array) -> None:
    if a.shape[-1] == 1:
        ElementwiseKernel("linear/scale.cu", "scale", (("T", a.dtype),)).run((out, a, b))
        return
    _, shape = arrange(a.shape, [a.ndim - 1], range(a.ndim))
    with dense.written(out) as dots:
        _DOT.run(shape, [dense.read(a), dense.read(b)], [], dots)
