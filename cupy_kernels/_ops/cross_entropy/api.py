"""Softmax and negative log-likelihood in one."""

from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy as np

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._core.operator import Operator, Options
from cupy_kernels._core.vjp import differentiable
from cupy_kernels._ops.cross_entropy import cuda, reference
from cupy_kernels._ops.cross_entropy.problem import CrossEntropy
from cupy_kernels._types import Array

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def _backend(call: Call) -> Any:
    return reference if call.device is None else cuda


class _CrossEntropy(Operator):
    inputs = ("logits",)
    states = indices = ("labels",)
    keeps_layout = False
    takes_wide_dy = True

    def __init__(self, call: Call, ignore_index: Any, reduction: Reduction) -> None:
        function, shape = call.function, call.arrays["logits"].shape
        if len(shape) < 2:
            raise ValueError(
                f"{function}: logits must have 2 or more axes (N, C, ...), but has shape {shape}"
            )
        if (given := call.arrays["labels"].shape) != (needed := shape[:1] + shape[2:]):
            raise ValueError(
                f"{function}: labels has shape {given}, but logits of shape {shape} need {needed}"
            )
        if not checks.is_int(ignore_index):
            raise TypeError(f"{function}: ignore_index must be an int, not {ignore_index!r}")
        if not -(2**63) <= int(ignore_index) < 2**63:
            raise ValueError(f"{function}: ignore_index must fit int64, but is {ignore_index}")
        checks.choice(function, "reduction", reduction, get_args(Reduction))
        self.call, self.shape = call, needed if reduction == "none" else ()
        self.problem = CrossEntropy(shape[1], int(ignore_index), reduction)

    @staticmethod
    def saves_only_an_array(options: Options) -> bool:
        return True

    def forward(self, y: Array) -> Array | None:
        call, logits, labels = self.call, self.call.arrays["logits"], self.call.arrays["labels"]
        if labels.size == 0:
            call.fill(y, np.nan if self.problem.reduction == "mean" else 0)
            return None
        if logits.size == 0:
            # Every label is ignored or out of range, whatever the logits are.
            call.fill(logits := call.empty((len(labels), 1, *labels.shape[1:])), 0)
        return _backend(call).loss(self.problem, logits, labels, y)

    def backward(self, call: Call, saved: Array | None, gradients: list[Array | None]) -> None:
        logits, labels, backend = call.arrays["logits"], call.arrays["labels"], _backend(call)
        if logits.size:
            saved = backend.loss(self.problem, logits, labels, None) if saved is None else saved
            backend.gradient(self.problem, call.arrays["dy"], logits, labels, saved, *gradients)


@differentiable(_CrossEntropy)
def cross_entropy(
    logits: Array,
    labels: Array,
    *,
    ignore_index: SupportsIndex = -100,
    reduction: Reduction = "mean",
    out: Array | None = None,
) -> Array:
    """``-log_softmax(logits, axis=1)`` at each label's class, from one read of the logits.

    Parameters
    ----------
    logits : array, (N, C, ...)
    labels : integer array, (N, ...)
        One that is not from 0 to C - 1 gives a loss of NaN, and NaN for its logits' gradient.
    ignore_index : int
        Labels of this value have no loss and no gradient, and do not count in a mean.
    reduction : "mean", "sum" or "none"
        The first two give an array without axes. The mean of no labels is NaN.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> loss, pullback = ck.vjp(ck.cross_entropy, [[0.0, 0.0], [5.0, 1.0]], [1, -100])
    >>> print(loss.round(4))
    0.6931
    >>> pullback(1)
    array([[ 0.5, -0.5],
           [ 0. ,  0. ]])
    """
    return _CrossEntropy.apply("cross_entropy", (logits, labels), (ignore_index, reduction), out)


def cross_entropy_backward(
    dy: Array,
    logits: Array,
    labels: Array,
    *,
    ignore_index: SupportsIndex = -100,
    reduction: Reduction = "mean",
    out: Array | None = None,
) -> Array:
    """The gradient of `cross_entropy`. For a mean or a sum, `dy` may be a number.

    This reads the logits twice, and a pullback of `vjp` once.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.cross_entropy_backward(2, [[0.0, 0.0]], [1])
    array([[ 1., -1.]])
    """
    function, options = "cross_entropy_backward", (ignore_index, reduction)
    return _CrossEntropy.apply_backward(function, (logits, labels, dy), options, out)
