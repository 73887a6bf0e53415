"""A mean or a sum of losses over Dask's chunks. Half types are widened until the end."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cupy_kernels._core.chunks import Chunks, widened
from cupy_kernels._ops.cross_entropy.problem import CrossEntropy
from cupy_kernels._types import Array


def _count(labels: Array, ignore_index: int) -> Array:
    # CuPy refuses to compare with a number that the labels' type cannot hold.
    limits = np.iinfo(labels.dtype)
    is_possible = limits.min <= ignore_index <= limits.max
    return (labels != ignore_index if is_possible else labels == labels).sum()


def _mean(total: Array, count: Array) -> Array:
    with np.errstate(all="ignore"):
        return total / count


def _loss(f: Callable[..., Array], logits: Array, labels: Array) -> Array:
    return f(widened(logits), labels).astype(np.float64)


def _gradient(f: Callable[..., Array], dy: Any, count: Any, logits: Array, labels: Array) -> Array:
    logits = widened(logits)
    dtype = np.float64 if logits.dtype.kind in "biu" else logits.dtype
    dy = _mean(float(dy) if np.isscalar(dy) else dy.astype(np.float64), count)  # type: ignore[arg-type]
    return f(dy if np.isscalar(dy) else dy.astype(dtype), logits, labels)


def reduced(problem: CrossEntropy, chunks: Chunks) -> Any:
    inputs, ignored = chunks.inputs, problem.ignore_index
    f, count = partial(chunks.function, ignore_index=ignored, reduction="sum"), 1
    if problem.reduction == "mean":
        counts = (chunks.task(_count)(chunk["labels"], ignored) for chunk in inputs.values())
        count = chunks.sum(counts)
    if chunks.function is chunks.forward:
        total = chunks.sum(chunks.task(partial(_loss, f))(**chunk) for chunk in inputs.values())
        return chunks.join({(): chunks.task(_mean)(total, count)})
    gradient = chunks.task(partial(_gradient, f))
    number = {"dy": chunks.options["dy"]} if "dy" in chunks.options else {}
    return chunks.join({i: gradient(count=count, **number, **c) for i, c in inputs.items()})
