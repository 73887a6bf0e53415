"""Softmax and log-softmax on the GPU. `x` must not be empty."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits, arrange
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array

TRAITS = {
    Pass.VALUE: ReduceTraits(inputs=1, state_reals=2, coefficient_reals=2),
    Pass.GRADIENT: ReduceTraits(inputs=2, state_reals=3, coefficient_reals=3),
    Pass.GRADIENT_AT_OUTPUT: ReduceTraits(inputs=2, state_reals=1, coefficient_reals=1),
}


def softmax(problem: Softmax, stage: Pass, x: Array, dy: Array | None, out: Array) -> None:
    """The value or the gradient. `x` is the forward pass's result for `Pass.GRADIENT_AT_OUTPUT`."""
    order, shape = arrange(x.shape, problem.axes, dense.order_of(x))
    template = ("kPass", int(stage)), ("kLog", problem.is_log)
    kernel = ReduceKernel("softmax/softmax.cu", "softmax", TRAITS[stage], template)
    with dense.written(out, order) as result:
        kernel.run(shape, [dense.read(x, order), dense.read(dy, order)], [result])
