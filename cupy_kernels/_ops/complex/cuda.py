"""The complex functions on the GPU."""

from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._ops.complex.problem import ComplexFunction
from cupy_kernels._types import Array


def complex_function(problem: ComplexFunction, x: Array, dy: Array | None, out: Array) -> None:
    """The arrays hold pairs along their last axis."""
    template = (
        ("T", out.dtype),
        ("Function", functor(problem.formula)),
        ("kWrap", problem.wraps),
        ("kGradient", dy is not None),
    )
    kernel = ElementwiseKernel("complex/complex.cu", "complex_function", template, parts=2)
    kernel.run((out, x, dy), p_re=problem.p_re, p_im=problem.p_im)
