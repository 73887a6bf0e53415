"""Softmax and negative log-likelihood in one."""

from collections.abc import Mapping
from typing import (
    Any,
    Literal,
    SupportsIndex,
    TypeAlias,
    get_args,
)

import numpy as np

from cupy_kernels._core import arrays, checks
from cupy_kernels._core.call import INDICES, Call, Input
from cupy_kernels._core.chunks import Axes, Chunks, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Autocast, Operator, Result, Saved
from cupy_kernels._ops.cross_entropy import chunked, cuda, reference
from cupy_kernels._ops.cross_entropy.problem import CrossEntropy
from cupy_kernels._types import Array

Reduction: TypeAlias = Literal["mean", "sum", "none"]


class _CrossEntropy(Operator):
    inputs = {"logits": Input(), "labels": INDICES}
    results = {"y": Result()}
    saves = ("statistics",)
    saves_have_gaps = True
    backends = reference, cuda
    autocast = Autocast.FLOAT32
    takes_float32_dy = True

    def __init__(self, call: Call, ignore_index: Any, reduction: Reduction) -> None:
        function, shape = call.function, call["logits"].shape
        if len(shape) < 2:
            raise ValueError(
                f"{function}: logits must have 2 or more axes (N, C, ...), but has shape {shape}"
            )
        if (given := call["labels"].shape) != (needed := shape[:1] + shape[2:]):
            raise ValueError(
                f"{function}: labels has shape {given}, but logits of shape {shape} need {needed}"
            )
        if not checks.is_int(ignore_index):
            raise TypeError(f"{function}: ignore_index must be an int, not {ignore_index!r}")
        if not -(2**63) <= int(ignore_index) < 2**63:
            raise ValueError(f"{function}: ignore_index must fit int64, but is {ignore_index}")
        checks.choice(function, "reduction", reduction, get_args(Reduction))
        self.call, self.shapes = call, {"y": needed if reduction == "none" else ()}
        self.problem = CrossEntropy(shape[1], int(ignore_index), reduction)

    def forward(self, y: Array) -> Saved | None:
        logits, labels = self.call["logits"], self.call["labels"]
        if labels.size == 0:
            arrays.fill(y, np.nan if self.problem.reduction == "mean" else 0)
            return None
        if logits.size == 0:
            # Every label is ignored or out of range, whatever the logits are.
            arrays.fill(logits := self.call.empty((len(labels), 1, *labels.shape[1:])), 0)
        return {"statistics": self.backend.loss(self.problem, logits, labels, y)}

    def backward(self, dy: Array, dlogits: Array) -> None:
        logits, labels = self.call["logits"], self.call["labels"]
        if logits.size:
            if (statistics := self.call.saved["statistics"]) is None:
                statistics = self.backend.loss(self.problem, logits, labels, None)
            self.backend.gradient(self.problem, dy, logits, labels, statistics, dlogits)

    def chunk_axes(self) -> Mapping[str, Axes]:
        logits = except_along([1], self.call["logits"].ndim)
        labels = logits[:1] + logits[2:]
        return {"logits": logits, "labels": labels, "y": labels[: len(self.shapes["y"])]}

    def across_chunks(self, chunks: Chunks) -> Any:
        if self.problem.reduction == "none":
            return chunks.one_by_one()
        return chunked.reduced(self.problem, chunks)


@runs(_CrossEntropy)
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
    return run(cross_entropy, locals())


@gradient_of(cross_entropy)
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
    return run(cross_entropy_backward, locals())
