"""A mean or a sum of losses over Dask's chunks. Half types are widened until the end."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cupy_kernels._core.chunks import Chunks, widened
from cupy_kernels._types import Array


def count_labels(ignore_index: int, labels: Array, weight: Array = None, **_: Array) -> Array:
    """A chunk's share in the divisor of a mean. A label out of range counts as 1."""
    # CuPy refuses to compare with a number that the labels' type cannot hold.
    limits = np.iinfo(labels.dtype)
    is_possible = limits.min <= ignore_index <= limits.max
    is_counted = labels != ignore_index if is_possible else labels == labels
    if weight is None or not weight.size:
        return is_counted.sum()
    labels = labels[is_counted].astype(np.int64)
    is_inside = (labels >= 0) & (labels < len(weight))
    return weight.astype(np.float64)[labels[is_inside]].sum() + (~is_inside).sum()


def _mean(total: Array, count: Array) -> Array:
    with np.errstate(all="ignore"):
        return total / count


def _widened(arrays: dict[str, Array]) -> dict[str, Array]:
    return {name: widened(array) for name, array in arrays.items()}


def _loss(f: Callable[..., Array], **arrays: Array) -> Array:
    return f(**_widened(arrays)).astype(np.float64)


def _gradient(f: Callable[..., Array], dy: Any, count: Any, **arrays: Array) -> Array:
    arrays = _widened(arrays)
    dtype = next((a.dtype for a in arrays.values() if a.dtype.kind == "f"), np.float64)
    dy = _mean(float(dy) if np.isscalar(dy) else dy.astype(np.float64), count)  # type: ignore[arg-type]
    return f(dy if np.isscalar(dy) else dy.astype(dtype), **arrays)


def reduced(chunks: Chunks, divisor: int | Callable[..., Array]) -> Any:
    """`divisor` may be a function that gives each chunk's share in it."""
    inputs, options = chunks.inputs, chunks.options | {"reduction": "sum", "dtype": None}
    number = {"dy": options.pop("dy")} if "dy" in options else {}
    f, count = partial(chunks.function, **options), divisor
    if callable(divisor):
        count = chunks.sum(chunks.task(divisor)(**chunk) for chunk in inputs.values())
    if chunks.function is chunks.forward:
        total = chunks.sum(chunks.task(partial(_loss, f))(**chunk) for chunk in inputs.values())
        return chunks.join({(): chunks.task(_mean)(total, count)})
    gradient = chunks.task(partial(_gradient, f))
    return chunks.join({i: gradient(count=count, **number, **c) for i, c in inputs.items()})
