"""Softmax and log-softmax."""

from collections.abc import Sequence
from typing import ClassVar, SupportsIndex, TypeAlias

from cupy_kernels._blocks.activations.problem import Pass
from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.softmax import cuda, reference
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array

Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


class _Softmax(Operator):
    inputs: ClassVar[tuple[str, ...]] = ("x",)
    works_in_place = True
    gradient_pass = Pass.SLOPE

    def __init__(self, call: Call, axis: Axis) -> None:
        self.call, self.shape = call, call.arrays[self.inputs[0]].shape
        axes = checks.axes(call.function, "axis", axis, len(self.shape))
        self.problem = Softmax(axes, is_log=call.function.startswith("log_"))

    def _run(self, call: Call, stage: Pass, out: Array) -> None:
        backend = reference if call.device is None else cuda
        if out.size:
            x, dy = call.arrays[self.inputs[0]], call.arrays.get("dy")
            backend.softmax(self.problem, stage, x, dy, out)

    def forward(self, y: Array) -> None:
        self._run(self.call, Pass.VALUE, y)

    def backward(self, call: Call, saved: None, gradients: list[Array | None]) -> None:
        self._run(call, self.gradient_pass, *gradients)


class _FromOutput(_Softmax):
    inputs = ("y",)
    gradient_pass = Pass.SLOPE_AT_OUTPUT


def _gradient(
    function: str, dy: Array, x: Array | None, y: Array | None, axis: Axis, out: Array | None
) -> Array:
    checks.one_of_x_and_y(function, x, y)
    if y is None:
        return _Softmax.apply_backward(function, (x, dy), (axis,), out)
    return _FromOutput.apply_backward(function, (y, dy), (axis,), out)


@differentiable(_Softmax, keeps_state=False)
def softmax(x: Array, axis: Axis = -1, *, out: Array | None = None) -> Array:
    """``exp(x) / sum(exp(x))`` over each slice, without overflow.

    Parameters
    ----------
    x : array
        The logits, of any shape. An entry of -inf gets probability 0. A slice that holds NaN
        or +inf, or nothing but -inf, is NaN.
    axis : int, tuple of ints or None
        The axes that a slice spans. None means all of them.
    out : array, optional
        Where to write the result. It may be `x`.

    Examples
    --------
    >>> import numpy as np, cupy_kernels as ck
    >>> ck.softmax([[1000.0, 1000.0, -np.inf], [0.0, 1.0, 2.0]]).round(3)
    array([[0.5  , 0.5  , 0.   ],
           [0.09 , 0.245, 0.665]])
    """
    return _Softmax.apply("softmax", (x,), (axis,), out)


def softmax_backward(
    dy: Array,
    x: Array | None = None,
    axis: Axis = -1,
    *,
    y: Array | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `softmax`: ``y * (dy - sum(y * dy))``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.softmax_backward([1.0, 0.0], y=[0.25, 0.75])
    array([ 0.1875, -0.1875])
    """
    return _gradient("softmax_backward", dy, x, y, axis, out)


@differentiable(_Softmax, keeps_state=False)
def log_softmax(x: Array, axis: Axis = -1, *, out: Array | None = None) -> Array:
    """``x - log(sum(exp(x)))`` over each slice, without underflow. The arguments are `softmax`'s.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.log_softmax([1.0, 2.0, 3000.0])
    array([-2999., -2998.,     0.])
    """
    return _Softmax.apply("log_softmax", (x,), (axis,), out)


def log_softmax_backward(
    dy: Array,
    x: Array | None = None,
    axis: Axis = -1,
    *,
    y: Array | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `log_softmax`: ``dy - exp(y) * sum(dy)``.

    Give either `x`, or the forward pass's result as ``y=``.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.log_softmax_backward([1.0, 0.0], [5.0, 5.0])
    array([ 0.5, -0.5])
    """
    return _gradient("log_softmax_backward", dy, x, y, axis, out)
