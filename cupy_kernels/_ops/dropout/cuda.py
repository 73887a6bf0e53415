"""The two dropouts on the GPU, as functors of the activation kernel."""

from cupy_kernels._blocks.activations.cuda import activation
from cupy_kernels._blocks.activations.problem import NO_BLEND, Activation
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._types import Array


def dropout(problem: Activation, x: Array, out: Array) -> None:
    activation(problem, Pass.VALUE, NO_BLEND, x, None, out)
