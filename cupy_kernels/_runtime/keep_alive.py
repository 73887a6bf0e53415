"""Telling a graph that is being captured which arrays and cuFFT plans its kernels use."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from cupy_kernels._types import Array

# By thread. While it is empty, a replay need not even ask which thread it is on.
keepers: dict[int, Callable[[Array], None]] = {}


def note(arrays: Iterable[Array | None]) -> None:
    if keep := keepers.get(threading.get_ident()):
        for array in arrays:
            if array is not None:
                keep(array)


@contextmanager
def keeping(keep: Callable[[Array], None]) -> Iterator[None]:
    """Within this, `keep` is given each array that this thread queues work on."""
    thread = threading.get_ident()
    if thread in keepers:
        raise RuntimeError("capture: a graph is already being captured in this thread")
    keepers[thread] = keep
    try:
        yield
    finally:
        del keepers[thread]
