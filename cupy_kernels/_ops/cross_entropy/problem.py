"""Cross-entropy."""

from typing import NamedTuple

from cupy_kernels._types import Array


class CrossEntropy(NamedTuple):
    """Labels from 0 up to `classes` are in range. `reduction` is "mean", "sum" or "none"."""

    axis: int
    classes: int
    ignore_index: int
    reduction: str
    smoothing: float = 0.0
    weight: Array | None = None


class BinaryInputs(NamedTuple):
    """The weights broadcast to the logits, or are None."""

    logits: Array
    target: Array
    weight: Array | None
    pos_weight: Array | None


def are_probabilities(labels: Array) -> bool:
    return labels.dtype.kind not in "iu"
