"""Cross-entropy of logits, among several classes or two."""

from typing import SupportsFloat, SupportsIndex

from numpy.typing import DTypeLike

from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._ops.cross_entropy.operators import Reduction, SigmoidLoss, SoftmaxLoss
from cupy_kernels._types import Array


@runs(SoftmaxLoss)
def cross_entropy(
    logits: Array,
    labels: Array,
    *,
    axis: SupportsIndex = 1,
    weight: Array | None = None,
    label_smoothing: SupportsFloat = 0,
    ignore_index: SupportsIndex = -100,
    reduction: Reduction = "mean",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """``-log_softmax(logits, axis)`` at each label's class, from one read of the logits.

    Parameters
    ----------
    logits : array, (N, C, ...)
    labels : integer array, (N, ...), or float array, (N, C, ...)
        Class indices, or each class's probability. An index that is not from 0 to C - 1 gives a
        loss of NaN, and NaN for its logits' gradient.
    axis : int
        That of the classes.
    weight : array, (C,), optional
        Scales each class's term. A mean over indices divides by the sum of their weights.
    label_smoothing : float
        This share of each target is spread evenly over the classes.
    ignore_index : int
        Labels of this value have no loss and no gradient, and do not count in a mean.
    reduction : "mean", "sum" or "none"
        The first two give an array without axes. The mean of no labels is NaN.
    dtype : dtype, optional
        That of the result: the logits', or float32 for half ones.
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
    axis: SupportsIndex = 1,
    weight: Array | None = None,
    label_smoothing: SupportsFloat = 0,
    ignore_index: SupportsIndex = -100,
    reduction: Reduction = "mean",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `cross_entropy` for its logits. For a mean or a sum, `dy` may be a number.

    This reads the logits twice, and a pullback of `vjp` once.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.cross_entropy_backward(2, [[0.0, 0.0]], [1])
    array([[ 1., -1.]])
    """
    return run(cross_entropy_backward, locals())


@runs(SigmoidLoss)
def binary_cross_entropy_with_logits(
    logits: Array,
    target: Array,
    *,
    weight: Array | None = None,
    pos_weight: Array | None = None,
    reduction: Reduction = "mean",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """``-weight (pos_weight target log p + (1 - target) log(1 - p))``, for ``p = sigmoid(logits)``.

    Parameters
    ----------
    logits, target : array
        Of one shape. A target is a probability, and may be an integer or bool.
    weight, pos_weight : array, optional
        They broadcast to the logits.
    reduction : "mean", "sum" or "none"
        A mean divides by the number of elements.
    dtype : dtype, optional
        That of the result: the logits', or float32 for half ones.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.binary_cross_entropy_with_logits([0, -1000], [0, 1], reduction="none").round(4).tolist()
    [0.6931, 1000.0]
    """
    return run(binary_cross_entropy_with_logits, locals())


@gradient_of(binary_cross_entropy_with_logits)
def binary_cross_entropy_with_logits_backward(
    dy: Array,
    logits: Array,
    target: Array,
    *,
    weight: Array | None = None,
    pos_weight: Array | None = None,
    reduction: Reduction = "mean",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The gradient of `binary_cross_entropy_with_logits` for its logits.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.binary_cross_entropy_with_logits_backward(1, [0, 0], [0, 1])
    array([ 0.25, -0.25])
    """
    return run(binary_cross_entropy_with_logits_backward, locals())
