"""Cross-entropy in NumPy, in double precision."""

import numpy as np

from cupy_kernels._ops.cross_entropy.problem import CrossEntropy
from cupy_kernels._types import Array


def _parts(problem: CrossEntropy, logits: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Log-probabilities (NaN for a label out of range), each label's place, and which count."""
    gaps = logits.astype(np.float64)
    gaps -= gaps.max(1, keepdims=True)
    logs = gaps - np.log(np.exp(gaps).sum(1, keepdims=True))
    labels = labels[:, None]
    is_inside = (labels >= 0) & (labels < problem.classes)
    places = np.where(is_inside, labels, 0).astype(np.intp)
    return np.where(is_inside, logs, np.nan), places, labels != problem.ignore_index


def loss(problem: CrossEntropy, logits: Array, labels: Array, out: Array | None) -> None:
    if out is None:
        return
    logs, places, counts = _parts(problem, logits, labels)
    losses = np.where(counts, 0 - np.take_along_axis(logs, places, 1), 0)[:, 0]
    if problem.reduction == "none":
        out[...] = losses
    else:
        out[...] = losses.sum() / (counts.sum() if problem.reduction == "mean" else 1)


def gradient(
    problem: CrossEntropy, dy: Array, logits: Array, labels: Array, saved: None, out: Array
) -> None:
    logs, places, counts = _parts(problem, logits, labels)
    slopes = np.exp(logs)
    np.put_along_axis(slopes, places, np.expm1(np.take_along_axis(logs, places, 1)), 1)
    scale = dy.astype(np.float64) / (counts.sum() if problem.reduction == "mean" else 1)
    out[...] = np.where(counts, slopes * (scale[:, None] if scale.ndim else scale), 0)
