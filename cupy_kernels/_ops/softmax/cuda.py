"""Softmax and log-softmax on the GPU. `x` must not be empty."""

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.problem import Pass
from cupy_kernels._blocks.reduce import Demands, Sweep, arrange
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array

DEMANDS = {
    Pass.VALUE: Demands(inputs=1, sum_reals=2, factor_reals=2),
    Pass.SLOPE: Demands(inputs=2, sum_reals=3, factor_reals=3),
    Pass.SLOPE_AT_OUTPUT: Demands(inputs=2, sum_reals=1, factor_reals=1),
}


def softmax(problem: Softmax, stage: Pass, x: Array, dy: Array | None, out: Array) -> None:
    """The value or the gradient. `x` is the forward pass's result for `Pass.SLOPE_AT_OUTPUT`."""
    order, view = arrange(x.shape, problem.axes, dense.order_of(x))
    template = ("kPass", int(stage)), ("kLog", problem.is_log)
    with dense.written(out, order) as result:
        arrays = dense.read(x, order), dense.read(dy, order), result
        Sweep("softmax/softmax.cu", "softmax", DEMANDS[stage], template).run(view, arrays)
