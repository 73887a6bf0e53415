"""Cross-entropy in NumPy, in double precision."""

import numpy as np

from cupy_kernels._ops.cross_entropy.problem import BinaryInputs, CrossEntropy, are_probabilities
from cupy_kernels._types import Array


def _times(masses: Array, terms: Array) -> Array:
    """No mass gives 0, even for an infinite term."""
    return masses * np.where((masses == 0) & np.isinf(terms), 0, terms)


def _log_probabilities(problem: CrossEntropy, logits: Array) -> Array:
    """With the classes last."""
    gaps = np.moveaxis(logits, problem.axis, -1).astype(np.float64)
    gaps -= gaps.max(-1, keepdims=True)
    return gaps - np.log(np.exp(gaps).sum(-1, keepdims=True))


def _masses(problem: CrossEntropy, labels: Array, width: int) -> tuple[Array, Array, Array]:
    """Each class's weight times its target, which labels are not ignored, and a mean's divisor."""
    weight = np.ones(width) if problem.weight is None else problem.weight.astype(np.float64)
    if are_probabilities(labels):
        targets = np.moveaxis(labels, problem.axis, -1).astype(np.float64)
        is_counted = counts = np.ones(targets.shape[:-1], bool)
    else:
        is_inside = (labels >= 0) & (labels < problem.classes)
        targets = np.where(is_inside[..., None], labels[..., None] == np.arange(width), np.nan)
        is_counted = labels != problem.ignore_index
        counts = np.where(is_inside, weight[np.where(is_inside, labels, 0)], 1)[is_counted]
    masses = weight * ((1 - problem.smoothing) * targets + problem.smoothing / width)
    return masses, is_counted, counts.sum() if problem.reduction == "mean" else 1


def loss(problem: CrossEntropy, logits: Array, labels: Array, out: Array | None) -> None:
    if out is None:
        return
    logs = _log_probabilities(problem, logits)
    masses, is_counted, divisor = _masses(problem, labels, logs.shape[-1])
    losses = np.where(is_counted, 0 - _times(masses, logs).sum(-1), 0)
    out[...] = losses if problem.reduction == "none" else losses.sum() / divisor


def gradient(
    problem: CrossEntropy, dy: Array, logits: Array, labels: Array, saved: None, out: Array
) -> None:
    logs = _log_probabilities(problem, logits)
    masses, is_counted, divisor = _masses(problem, labels, logs.shape[-1])
    # Written so that a class with all the mass and nearly all the probability does not cancel.
    slopes = masses * np.expm1(logs) + (masses.sum(-1, keepdims=True) - masses) * np.exp(logs)
    scale = dy.astype(np.float64)[..., None] / divisor
    out[...] = np.moveaxis(np.where(is_counted[..., None], slopes * scale, 0), -1, problem.axis)


def _binary_masses(inputs: BinaryInputs) -> tuple[Array, Array, Array]:
    """The logits, and the masses of the negative and the positive class."""
    x, target, weight, pos_weight = (1 if a is None else a.astype(np.float64) for a in inputs)
    return x, weight * (1 - target), weight * pos_weight * target


def binary_loss(inputs: BinaryInputs, divisor: int | None, out: Array) -> None:
    """Each element's loss, or with a `divisor` their sum divided by it."""
    x, negative, positive = _binary_masses(inputs)
    losses = _times(negative, np.logaddexp(0, x)) + _times(positive, np.logaddexp(0, -x))
    out[...] = losses if divisor is None else losses.sum() / divisor


def binary_gradient(inputs: BinaryInputs, divisor: int, dy: Array, out: Array) -> None:
    x, negative, positive = _binary_masses(inputs)
    slopes = negative / (1 + np.exp(-x)) - positive / (1 + np.exp(x))
    out[...] = slopes * dy.astype(np.float64) / divisor
