"""From a call to a graph of tasks, one for each block."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dask.delayed import delayed

from cupy_kernels.dask import _batch_norm, _cross_entropy
from cupy_kernels.dask._job import Job, checked_job
from cupy_kernels.dask._splits import Split

# The argument that each of these gives the gradient of.
_SINGLE_GRADIENTS = {"conv_backward_weight": "w", "conv_backward_bias": "bias"}


def _input_gradient(f: Callable[..., Any], x_shape: Any, **arguments: Any) -> Any:
    return f(x_shape=(len(arguments["dy"]), *x_shape[1:]), **arguments)


def _block_by_block(job: Job, split: Split) -> Any:
    f = partial(_input_gradient, job.f) if "x_shape" in job.options and split.free else job.f
    y_shape = job.arrays.get("dy", job.results).shape if job.draws else ()
    tasks = {
        index: delayed(partial(f, **job.options_from(split.grid.start(index, y_shape))))(**blocks)
        for index, blocks in split.blocks(job).items()
    }
    if not isinstance(job.results, tuple):
        name = _SINGLE_GRADIENTS.get(job.f.__name__, "logits" if job.is_backward else "dy")
        return split.join(job, tasks, job.results, name)
    return split.join_gradients(job, tasks)


def lazy_call(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    job = checked_job(f, args, kwargs)
    split = Split.of(job)
    if job.operator == "batch_norm" and job.options["training"]:
        return _batch_norm.in_training(job, split)
    if job.operator == "cross_entropy" and job.options["reduction"] != "none":
        return _cross_entropy.reduced(job, split)
    return _block_by_block(job, split)
