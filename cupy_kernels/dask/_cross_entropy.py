"""A mean or a sum of losses over several blocks. Half types are widened until the end."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed

from cupy_kernels._types import Array
from cupy_kernels.dask._blocks import from_task, summed, widened
from cupy_kernels.dask._job import Job
from cupy_kernels.dask._splits import Split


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


def reduced(job: Job, split: Split) -> Any:
    blocks, ignored = split.blocks(job), int(job.options["ignore_index"])
    f, count = partial(job.f, ignore_index=ignored, reduction="sum"), 1
    if job.options["reduction"] == "mean":
        count = summed(delayed(_count)(block["labels"], ignored) for block in blocks.values())
    if not job.is_backward:
        total = summed(delayed(partial(_loss, f))(**block) for block in blocks.values())
        return from_task(delayed(_mean)(total, count), (), job.results.dtype, job.meta)
    gradient = delayed(partial(_gradient, f))
    number = {"dy": job.options["dy"]} if "dy" in job.options else {}
    tasks = {index: gradient(count=count, **number, **block) for index, block in blocks.items()}
    return split.join(job, tasks, job.results, "logits")
