"""Training on Dask's chunks: merge their statistics, then use those as inference would."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Chunks
from cupy_kernels._ops.batch_norm.problem import RUNNING
from cupy_kernels._types import Array, DType, compute_dtype


class BatchNormResult(NamedTuple):
    """The result of training, and the running statistics after it."""

    y: Any
    running_mean: Any
    running_var: Any


class Moments(NamedTuple):
    """Of each channel, in float64. The variance is the biased one."""

    size: int
    mean: Array
    variance: Array

    @classmethod
    def of(cls, x: Array) -> "Moments":
        rows = (
            x.swapaxes(0, 1).astype(np.float64, order="C").reshape(x.shape[1], -1 if x.size else 0)
        )
        size = rows.shape[1]
        with np.errstate(all="ignore"):
            # Correcting one of the values keeps the mean of equal ones exact.
            first = rows[:, :1].sum(1)
            rows -= first[:, None]
            shift = rows.sum(1) / max(size, 1)
            rows -= shift[:, None]
            return cls(size, first + shift, (rows / max(size, 1) * rows).sum(1))

    def joined(self, other: "Moments") -> "Moments":
        """By the formula of Chan, Golub and LeVeque."""
        share = other.size / max(self.size + other.size, 1)
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            between = (gap * share) * (gap * (1 - share))
            variance = (1 - share) * self.variance + share * other.variance + between
            return Moments(self.size + other.size, self.mean + gap * share, variance)

    def as_running(self, dtype: DType) -> dict[str, Array]:
        values = self.mean, self.variance
        with np.errstate(over="ignore"):
            return {name: v.astype(dtype) for name, v in zip(RUNNING, values, strict=True)}


def _merge(*parts: Moments) -> Moments:
    return reduce(Moments.joined, parts)


def _updated(momentum: float, name: str, old: Array, moments: Moments) -> Array:
    if moments.size == 0:
        return old
    unbiased = moments.variance * (moments.size / (moments.size - 1))
    new = moments.mean if name == RUNNING[0] else unbiased
    return (1 - momentum) * old.astype(np.float64) + momentum * new


def _normalized(
    f: Callable[..., Array], dtype: DType, moments: Moments, x: Array, **affine: Array
) -> Array:
    return f(x.astype(dtype, copy=False), **affine, **moments.as_running(compute_dtype(dtype)))


def _with_fixed_statistics(
    f: Callable[..., Any], dtype: DType, moments: Moments, **arrays: Array
) -> Any:
    """All the gradients, not yet rounded, as if the statistics did not depend on x."""
    statistics = moments.as_running(real := compute_dtype(dtype))
    zeros = np.zeros_like(statistics[RUNNING[0]])
    wide = {name: array.astype(real, copy=False) for name, array in arrays.items()}
    return tuple(f(**{"weight": zeros + 1, "bias": zeros} | wide, **statistics))


def _through_statistics(
    forward: Callable[..., Array],
    eps: float,
    moments: Moments,
    dx: Array,
    dweight: Array,
    dbias: Array,
    x: Array,
    weight: Array | None,
) -> Array:
    """dx, less weight / std * (dbias + x_hat * dweight) / count."""
    real, size = dx.dtype, max(moments.size, 1)
    factor = 1 if weight is None else weight.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = factor * (moments.variance + eps) ** -0.5 / size
        affine = {"weight": (scale * dweight).astype(real), "bias": (scale * dbias).astype(real)}
        inference = partial(forward, training=False, eps=eps)
        return dx - _normalized(inference, real, moments, x, **affine)


def in_training(call: Call, chunks: Chunks) -> Any:
    inputs, options, is_forward = chunks.inputs, chunks.options, chunks.function is chunks.forward
    running = {n: chunk.pop(n) for chunk in inputs.values() for n in RUNNING if n in chunk}
    moments = chunks.tree(_merge, (chunks.task(Moments.of)(c["x"]) for c in inputs.values()))
    f = partial(
        chunks.function, training=False, eps=options["eps"], activation=options["activation"]
    )
    work = partial(_normalized if is_forward else _with_fixed_statistics, f, call.dtype)
    tasks = {index: chunks.task(work, index)(moments, **chunk) for index, chunk in inputs.items()}
    if is_forward:
        update = chunks.task(partial(_updated, float(options["momentum"])))
        new = [chunks.whole(update(n, old, moments), call[n]) for n, old in running.items()]
        return BatchNormResult(chunks.join(tasks), *new) if new else chunks.join(tasks)
    sums = [chunks.sum(task[place] for task in tasks.values()) for place in (1, 2)]
    correct = chunks.task(partial(_through_statistics, chunks.forward, float(options["eps"])))
    for index, task in tasks.items():
        dx = correct(moments, task[0], *sums, inputs[index]["x"], inputs[index].get("weight"))
        tasks[index] = dx, task[1], task[2], task[-1]
    return chunks.join(tasks)
