"""What an operator sees of a call on Dask arrays."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from cupy_kernels._types import FLOAT32, Array

# For each axis of an array, the axis of the first input that it is cut with, or None.
Axes: TypeAlias = tuple[int | None, ...]
ChunkIndex: TypeAlias = tuple[int, ...]
Task: TypeAlias = Any


def along(axes: Collection[int], rank: int) -> Axes:
    return tuple(axis if axis in axes else None for axis in range(rank))


def except_along(axes: Collection[int], rank: int) -> Axes:
    return tuple(None if axis in axes else axis for axis in range(rank))


def widened(chunk: Array) -> Array:
    """A half type as float32, for results that are not yet final."""
    return chunk.astype(FLOAT32) if chunk.dtype.kind in "fV" and chunk.itemsize == 2 else chunk


class Chunks(Protocol):
    """`inputs` are each chunk's arrays by name, and `options` all the other arguments.

    `function` is the one that was called: `forward`, or else its gradient.
    """

    function: Callable[..., Any]
    forward: Callable[..., Any]
    inputs: dict[ChunkIndex, dict[str, Task]]
    options: dict[str, Any]

    def task(self, f: Callable[..., Any], index: ChunkIndex | None = None) -> Callable[..., Task]:
        """`f`, delayed. With an `index`, it draws that chunk's random numbers."""

    def tree(self, merge: Callable[..., Any], tasks: Iterable[Task]) -> Task:
        """A reduction whose order depends only on the number of tasks."""

    def sum(self, tasks: Iterable[Task]) -> Task:
        """In float32 at least."""

    def whole(self, task: Task, like: Array) -> Any:
        """A Dask array of one chunk, with the shape and dtype of `like`."""

    def join(self, tasks: Mapping[ChunkIndex, Task]) -> Any:
        """What `function` returns, from each chunk's share. Arrays that are not cut are summed."""

    def one_by_one(self) -> Any:
        """`function` on each chunk, joined."""
