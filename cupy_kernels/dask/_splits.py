"""Along which axes each operator's work can be cut."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cupy_kernels._core import checks
from cupy_kernels._ops.batch_norm.api import RUNNING
from cupy_kernels._types import Array
from cupy_kernels.dask._blocks import Axes, Grid, Index, Task
from cupy_kernels.dask._job import Job

# Every block needs these whole, and their gradients are sums over the blocks.
PARAMETERS = ("w", "bias", "weight", *RUNNING)

_BY_IMAGE = ("conv", "conv_transpose", "psa", "psa_mask")
_BY_PLANE = ("max_pool", "avg_pool", "adaptive_avg_pool", "resize")
_BUT_CHANNELS = ("batch_norm", "cross_entropy")
_COMPLEX = ("complex_exp", "complex_log", "complex_pow", "exp_log_pow")


def _free_axes(job: Job, rank: int) -> set[int]:
    name, every = job.operator, set(range(rank))
    if "rank_offset" in job.arrays or name == "make_rank_offset":
        # A row may refer to any other.
        return set()
    if job.lacks_batch:
        return {0} if name in _BY_PLANE else set()
    if name in _BY_IMAGE or job.draws:
        # Random numbers go by the C-order index, so a block must be one stretch of that.
        return every & {0}
    if name in _BY_PLANE:
        return {0, 1}
    if name in _BUT_CHANNELS:
        return every - {1}
    if name in ("softmax", "log_softmax"):
        return every - set(checks.axes(name, "axis", job.options["axis"], rank))
    is_pairs = name in _COMPLEX and job.arrays["z"].dtype.kind != "c"
    return every - {rank - 1} if is_pairs else every


class Split(NamedTuple):
    grid: Grid
    free: set[int]
    operator: str

    @classmethod
    def of(cls, job: Job) -> "Split":
        leader = next(
            (a for name, a in job.arrays.items() if name not in ("dy", *PARAMETERS)), None
        )
        leader = job.arrays["dy"] if leader is None else leader
        free = _free_axes(job, leader.ndim)
        return cls(Grid.of(leader, free), free, job.operator)

    def axes(self, name: str, rank: int) -> Axes:
        """Of an argument, or of the result if `name` is "dy"."""
        if name in PARAMETERS:
            return (None,) * rank
        if self.operator == "cross_entropy" and name != "logits":
            return (0, *range(2, rank + 1))[:rank]
        return tuple(axis if axis in self.free else None for axis in range(rank))

    def blocks(self, job: Job) -> dict[Index, dict[str, Task]]:
        """The array arguments of each block."""
        cuts = {n: self.grid.cut(a, self.axes(n, a.ndim)) for n, a in job.arrays.items()}
        return {i: {name: cut[i] for name, cut in cuts.items()} for i in self.grid.indices}

    def join(self, job: Job, tasks: Mapping[Index, Task], like: Array, name: str) -> Any:
        """An array that is cut as the argument of this name is."""
        return self.grid.join(tasks, like, self.axes(name, like.ndim), job.meta)

    def join_gradients(self, job: Job, tasks: Mapping[Index, Task]) -> Any:
        """Each task gives a tuple in the order of `job.results`."""
        gradients = []
        for place, (field, like) in enumerate(job.results._asdict().items()):
            parts = {index: task[place] for index, task in tasks.items()}
            name = field.removeprefix("d")
            gradients.append(None if like is None else self.join(job, parts, like, name))
        return job.results._make(gradients)
