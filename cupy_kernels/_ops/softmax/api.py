"""Softmax and log-softmax."""

from collections.abc import Mapping, Sequence
from typing import (
    ClassVar,
    SupportsIndex,
    TypeAlias,
)

from cupy_kernels._blocks.passes import Pass
from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Operator
from cupy_kernels._ops.softmax import cuda, reference
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array

Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


class _Softmax(Operator):
    backends = reference, cuda
    autocast = Autocast.FLOAT32
    works_in_place = True
    is_log: ClassVar[bool] = False

    def __init__(self, call: Call, axis: Axis) -> None:
        self.call, self.shapes = call, {"y": call["x"].shape}
        axes = checks.axes(call.function, "axis", axis, call["x"].ndim)
        self.problem = Softmax(axes, self.is_log)

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.softmax(self.problem, Pass.VALUE, self.call["x"], None, y)

    def backward(self, dy: Array, dx: Array) -> None:
        stage = Pass.GRADIENT_AT_OUTPUT if self.call.is_at_output else Pass.GRADIENT
        if dx.size:
            self.backend.softmax(self.problem, stage, self.call["x"], dy, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], except_along(self.problem.axes, self.call["x"].ndim))


class _LogSoftmax(_Softmax):
    is_log = True


@runs(_Softmax)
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
    return run(softmax, locals())


@gradient_of(softmax)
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
    return run(softmax_backward, locals())


@runs(_LogSoftmax)
def log_softmax(x: Array, axis: Axis = -1, *, out: Array | None = None) -> Array:
    """``x - log(sum(exp(x)))`` over each slice, without underflow. The arguments are `softmax`'s.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.log_softmax([1.0, 2.0, 3000.0])
    array([-2999., -2998.,     0.])
    """
    return run(log_softmax, locals())


@gradient_of(log_softmax)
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
    return run(log_softmax_backward, locals())
