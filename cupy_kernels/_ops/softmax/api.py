"""Softmax, log-softmax and log-sum-exp."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import (
    ClassVar,
    SupportsIndex,
    TypeAlias,
)

from cupy_kernels._blocks.passes import Pass
from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Operator, Saved
from cupy_kernels._ops.softmax import cuda, reference
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array, DType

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


class _LogSumExp(Operator):
    saves = ("statistics",)
    backends = reference, cuda
    autocast = Autocast.FLOAT32
    takes_float32_dy = True

    def __init__(self, call: Call, axis: Axis, keepdims: bool) -> None:
        shape = call["x"].shape
        self.call, self.axes = call, checks.axes(call.function, "axis", axis, len(shape))
        keepdims = checks.flag(call.function, "keepdims", keepdims)
        # The axis of x that each of the result's stands for.
        self.kept = [a for a in range(len(shape)) if keepdims or a not in self.axes]
        self.shapes = {"y": tuple(1 if a in self.axes else shape[a] for a in self.kept)}

    def form_of(self, result: str) -> tuple[DType, Array | None]:
        x = self.call["x"]
        index = (slice(None) if a in self.kept else 0 for a in range(x.ndim))
        return self.call.dtype, x[*index, ...] if x.size else None

    def _with_all_axes(self, y: Array) -> Array:
        rank = self.call["x"].ndim
        return y[*(slice(None) if a in self.kept else None for a in range(rank)), ...]

    def forward(self, y: Array) -> Saved | None:
        if self.call["x"].size == 0:
            arrays.fill(y, -inf)
            return None
        arguments = self.axes, self.call["x"], self._with_all_axes(y)
        return {"statistics": self.backend.logsumexp(*arguments, saves=self.call.is_pullback)}

    def backward(self, dy: Array, dx: Array) -> None:
        x, saved = self.call["x"], self.call.saved["statistics"]
        if x.size:
            if saved is None:
                saved = self.backend.logsumexp(self.axes, x, None, saves=True)
            self.backend.logsumexp_gradient(self.axes, self._with_all_axes(dy), x, saved, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        x = except_along(self.axes, self.call["x"].ndim)
        return {"x": x, "y": tuple(x[axis] for axis in self.kept)}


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


@runs(_LogSumExp)
def logsumexp(
    x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array | None = None
) -> Array:
    """``log(sum(exp(x)))`` over each slice, without overflow.

    Parameters
    ----------
    x : array
        A slice that is empty, or holds nothing but -inf, gives -inf. One with +inf gives that.
    axis : int, tuple of ints or None
        None is all of them.
    keepdims : bool
        Leave those axes in the result, with length 1.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> print(ck.logsumexp([1000, 1000]).round(4))
    1000.6931
    """
    return run(logsumexp, locals())


@gradient_of(logsumexp)
def logsumexp_backward(
    dy: Array, x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array | None = None
) -> Array:
    """The gradient of `logsumexp`: `dy` times the softmax of `x`, or 0 where `dy` is.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.logsumexp_backward(4, [1000, 1000])
    array([2., 2.])
    """
    return run(logsumexp_backward, locals())
