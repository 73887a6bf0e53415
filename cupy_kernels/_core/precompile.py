"""Compiling a function's kernels ahead of its first call."""

from collections.abc import Callable
from typing import Any

from cupy_kernels._core.graph import Graph
from cupy_kernels._runtime import compiler, recording


def precompile(f: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    """Compile, on all cores, every kernel that ``f(*args, **kwargs)`` would launch.

    Parameters
    ----------
    f : callable
        It is called once, on the current device, as `capture` would call it. No kernel runs, so
        no array changes and the results that `f` sees hold no values. Unlike in a graph, seeds
        may be None, and rank tables and indices may have ``check=True``.
    *args, **kwargs
        Its arguments.

    Examples
    --------
    >>> import cupy as cp, cupy_kernels as ck  # doctest: +SKIP
    >>> x = cp.zeros((8, 100))  # doctest: +SKIP
    >>> ck.precompile(lambda: ck.softmax(ck.gelu(x)))  # doctest: +SKIP
    """
    if not callable(f):
        raise TypeError(f"precompile: f must be callable, not {type(f).__name__}")
    # Under a recording that is never kept, calls are planned and not replayed.
    with compiler.deferring(), recording.Recording(()) as notes:
        notes.abandon()
        # The graph takes in whatever CuPy itself launches, and is never run.
        Graph(f, *args, **kwargs)
