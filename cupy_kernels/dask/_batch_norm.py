"""Batch norm in training: merge the blocks' statistics, then use them as inference would."""

from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.delayed import delayed

from cupy_kernels._ops.batch_norm.api import RUNNING, batch_norm, batch_norm_backward
from cupy_kernels._types import FLOAT64, Array, DType, compute_dtype
from cupy_kernels.dask._blocks import Index, Task, from_task, merged, summed
from cupy_kernels.dask._job import Job
from cupy_kernels.dask._splits import Split

Tasks: TypeAlias = dict[Index, Task]
Blocks: TypeAlias = dict[Index, dict[str, Task]]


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


def _updated(name: str, momentum: float, old: Array, moments: Moments) -> Array:
    if moments.size == 0:
        return old
    unbiased = moments.variance * (moments.size / (moments.size - 1))
    new = moments.mean if name == RUNNING[0] else unbiased
    return (1 - momentum) * old.astype(np.float64) + momentum * new


def _normalized(
    options: dict[str, Any], dtype: DType, moments: Moments, x: Array, **affine: Array
) -> Array:
    statistics = moments.as_running(compute_dtype(dtype))
    return batch_norm(x.astype(dtype, copy=False), **affine, **statistics, **options)


def _with_fixed_statistics(
    options: dict[str, Any], dtype: DType, moments: Moments, **arrays: Array
) -> Any:
    """All three gradients, not yet rounded, as if the statistics did not depend on x."""
    statistics = moments.as_running(real := compute_dtype(dtype))
    zeros = np.zeros_like(statistics[RUNNING[0]])
    wide = {name: array.astype(real, copy=False) for name, array in arrays.items()}
    return tuple(
        batch_norm_backward(**{"weight": zeros + 1, "bias": zeros} | wide, **statistics, **options)
    )


def _through_statistics(
    eps: float, moments: Moments, dx: Array, dweight: Array, dbias: Array, x: Array, weight: Any
) -> Array:
    """dx, less weight / std * (dbias + x_hat * dweight) / count."""
    real, size = dx.dtype, max(moments.size, 1)
    weight = 1 if weight is None else weight.astype(np.float64)
    with np.errstate(all="ignore"):
        scale = weight * (moments.variance + eps) ** -0.5 / size
        affine = {"weight": (scale * dweight).astype(real), "bias": (scale * dbias).astype(real)}
        return dx - _normalized({"training": False, "eps": eps}, real, moments, x, **affine)


def _float_type(job: Job) -> DType:
    floats = (array.dtype for array in job.arrays.values() if array.dtype.kind not in "biu")
    return next(floats, FLOAT64)


def _gradients(job: Job, blocks: Blocks, moments: Task, fixed: Tasks) -> Tasks:
    sums = [summed(task[place] for task in fixed.values()) for place in (1, 2)]
    correct = delayed(partial(_through_statistics, float(job.options["eps"])))
    tasks = {}
    for index, task in fixed.items():
        dx = correct(moments, task[0], *sums, blocks[index]["x"], blocks[index].get("weight"))
        tasks[index] = dx, task[1], task[2]
    return tasks


def _new_running(job: Job, name: str, old: Task, moments: Task) -> Any:
    update = delayed(partial(_updated, name, float(job.options["momentum"])))
    return from_task(update(old, moments), job.arrays[name].shape, job.arrays[name].dtype, job.meta)


def in_training(job: Job, split: Split) -> Any:
    blocks, dtype = split.blocks(job), _float_type(job)
    running = {n: block.pop(n) for block in blocks.values() for n in RUNNING if n in block}
    moments = merged(_merge, [delayed(Moments.of)(block["x"]) for block in blocks.values()])
    work: Any = _with_fixed_statistics if job.is_backward else _normalized
    tasks = {}
    for index, block in blocks.items():
        given = job.options_from(split.grid.start(index, job.arrays["x"].shape))
        options = {"training": False, "eps": given["eps"], "activation": given["activation"]}
        tasks[index] = delayed(partial(work, options, dtype))(moments, **block)
    if job.is_backward:
        return split.join_gradients(job, _gradients(job, blocks, moments, tasks))
    y = split.join(job, tasks, job.results, "x")
    new = [_new_running(job, name, old, moments) for name, old in running.items()]
    return BatchNormResult(y, *new) if new else y
