"""From a call to a graph of tasks. This is the `Chunks` that an operator is given."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from dask.delayed import delayed

from cupy_kernels._core import random
from cupy_kernels._core.chunks import Axes, ChunkIndex, Task
from cupy_kernels._types import Array, Seed
from cupy_kernels.dask._arguments import LazyCall
from cupy_kernels.dask._grid import Grid, from_task, merged, summed


def _drawing(f: Callable[..., Any], seed: int, start: int, /, *args: Any, **kwargs: Any) -> Any:
    with random.drawing_from(seed, start):
        return f(*args, **kwargs)


class DaskChunks:
    def __init__(self, call: LazyCall) -> None:
        self._call, operator = call, call.operator
        self.function, self.forward = call.function.f, call.function.forward.f
        self.options = call.options
        # The check drew a seed if the call has none, and all chunks share that.
        self._seed = next((value for value in operator.call.scalars if type(value) is Seed), None)
        self._declared = dict(operator.chunk_axes())
        if self._seed is not None:
            # Random numbers go by the C-order index, so a chunk must be one stretch of that.
            for name, axes in self._declared.items():
                self._declared[name] = tuple(0 if axis == 0 else None for axis in axes)
        first = next(iter(operator.inputs))
        leader = call.arrays.get(first, next(iter(call.arrays.values())))
        self._grid = Grid.of(leader, self._axes(first, leader))
        cuts = {n: self._grid.cut(array, self._axes(n, array)) for n, array in call.arrays.items()}
        self.inputs = {i: {name: cut[i] for name, cut in cuts.items()} for i in self._grid.indices}

    def _axes(self, name: str, array: Array) -> Axes:
        """The gradient `dx` is cut as `x` is."""
        axes = self._declared.get(name, self._declared.get(name.removeprefix("d")))
        return (None,) * array.ndim if axes is None else axes

    def task(self, f: Callable[..., Any], index: ChunkIndex | None = None) -> Callable[..., Task]:
        if index is not None and self._seed is not None:
            shape = next(iter(self._call.operator.shapes.values()))
            f = partial(_drawing, f, int(self._seed), self._grid.start(index, shape))
        task: Callable[..., Task] = delayed(f)
        return task

    def tree(self, merge: Callable[..., Any], tasks: Iterable[Task]) -> Task:
        return merged(merge, list(tasks))

    def sum(self, tasks: Iterable[Task]) -> Task:
        return summed(tasks)

    def whole(self, task: Task, like: Array) -> Any:
        return from_task(task, like.shape, like.dtype, self._call.meta)

    def _joined(self, name: str, like: Array, tasks: Mapping[ChunkIndex, Task]) -> Any:
        return self._grid.join(tasks, like, self._axes(name, like), self._call.meta)

    def join(self, tasks: Mapping[ChunkIndex, Task]) -> Any:
        names, results = self._call.function.output_names, self._call.results
        if not isinstance(results, tuple):
            return self._joined(names[0], results, tasks)
        return type(results)._make(  # type: ignore[attr-defined]
            None if like is None else self._joined(name, like, {i: t[n] for i, t in tasks.items()})
            for n, (name, like) in enumerate(zip(names, results, strict=False))
        )

    def one_by_one(self) -> Any:
        f = partial(self.function, **self.options)
        return self.join({i: self.task(f, i)(**chunk) for i, chunk in self.inputs.items()})
