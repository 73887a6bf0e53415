"""Cutting arrays into matching chunks, and putting results together again."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import delayed

from cupy_kernels._core.chunks import Axes, ChunkIndex, Task, widened
from cupy_kernels._types import Array, DType, Shape

# Partial sums that one task adds.
FAN_IN = 8


def _add(*terms: Array) -> Array:
    return sum(map(widened, terms[1:]), widened(terms[0]))


def merged(merge: Any, tasks: Sequence[Task]) -> Task:
    """A tree of calls of `merge`, whose shape depends only on the number of tasks."""
    while True:
        tasks = [delayed(merge)(*tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
        if len(tasks) == 1:
            return tasks[0]


def summed(tasks: Iterable[Task]) -> Task:
    """In float32 at least."""
    return merged(_add, list(tasks))


def _as_chunk(value: Any, dtype: DType) -> Array:
    # NumPy turns results without axes into scalars.
    return (np.asarray(value) if isinstance(value, np.generic) else value).astype(dtype, copy=False)


def from_task(task: Task, shape: Shape, dtype: DType, meta: Array) -> Any:
    like = np.empty_like(meta, dtype, shape=(0,) * len(shape))
    return da.from_delayed(delayed(_as_chunk)(task, dtype), shape, dtype, like)


class Grid(NamedTuple):
    """The chunks of the leading array. None is empty unless its axis is."""

    chunks: tuple[Shape, ...]

    @classmethod
    def of(cls, array: Any, axes: Axes) -> "Grid":
        kept = (filter(None, sizes) if a in axes else () for a, sizes in enumerate(array.chunks))
        return cls(tuple(tuple(s) or (size,) for s, size in zip(kept, array.shape, strict=True)))

    @property
    def indices(self) -> list[ChunkIndex]:
        return list(np.ndindex(*map(len, self.chunks)))

    def start(self, index: ChunkIndex, shape: Shape) -> int:
        """The C-order index of a chunk's first element, if only the first axis is cut."""
        return sum(self.chunks[0][: index[0]]) * prod(shape[1:]) if shape else 0

    def _chunks_of(self, shape: Shape, axes: Axes) -> tuple[Shape, ...]:
        pairs = zip(shape, axes, strict=True)
        return tuple((size,) if axis is None else self.chunks[axis] for size, axis in pairs)

    def cut(self, array: Any, axes: Axes) -> dict[ChunkIndex, Task]:
        chunks = self._chunks_of(array.shape, axes)
        # Dask does not rechunk all empty arrays.
        array = array.rechunk(chunks) if array.size else da.zeros_like(array, chunks=chunks)
        blocks = array.to_delayed(optimize_graph=False)
        return {i: blocks[tuple(0 if a is None else i[a] for a in axes)] for i in self.indices}

    def join(self, tasks: Mapping[ChunkIndex, Task], like: Array, axes: Axes, meta: Array) -> Any:
        """The chunks' results are summed along each axis of the grid that does not cut them."""
        shares: dict[ChunkIndex, list[Task]] = {}
        for index, task in tasks.items():
            shares.setdefault(tuple(0 if a is None else index[a] for a in axes), []).append(task)
        chunks = self._chunks_of(like.shape, axes)
        blocks = np.empty(list(map(len, chunks)), object)
        for at, terms in shares.items():
            shape = tuple(sizes[i] for sizes, i in zip(chunks, at, strict=True))
            task = summed(terms) if len(terms) > 1 else terms[0]
            blocks[at] = from_task(task, shape, like.dtype, meta)
        return da.block(blocks.tolist())
