"""CUDA graphs of this package's functions."""

import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cupy_kernels._runtime import keep_alive
from cupy_kernels._runtime.device import current_device, is_device_array
from cupy_kernels._runtime.private_pool import PrivatePool
from cupy_kernels._types import Array

_Result = TypeVar("_Result")


class Graph(Generic[_Result]):
    """Captured work. Calling it queues that on the current stream, and returns `result`."""

    def __init__(self, work: Callable[..., _Result], *args: Any, **kwargs: Any) -> None:
        self._device = current_device()
        cuda = self._device.cupy.cuda
        # The graph keeps using scratch that was freed meanwhile, so no one else may be given it.
        self._pool = PrivatePool(self._device)
        weakref.finalize(self, self._pool.close).atexit = False
        self._inputs = work, args, kwargs
        self._kept: dict[int, Array] = {}
        with (
            keep_alive.keeping(self._keep),
            cuda.Stream(non_blocking=True) as stream,
            cuda.using_allocator(self._pool.malloc),
        ):
            stream.begin_capture()
            try:
                self.result = work(*args, **kwargs)
            finally:
                self._graph = stream.end_capture()

    def _keep(self, array: Array) -> None:
        """The pool's arrays are let go, so that later kernels of the graph reuse their memory."""
        if not is_device_array(array):
            self._kept[id(array)] = array
        elif not self._pool.owns(array):
            self._kept[id(array.data.mem)] = array

    def __call__(self) -> _Result:
        self._device.run(self._graph.launch)
        return self.result


def capture(work: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Graph[_Result]:
    """Capture ``work(*args, **kwargs)`` in a CUDA graph, which the host can repeat cheaply.

    Parameters
    ----------
    work : callable
        It is called once, on the current device, and none of its kernels runs yet. It may use
        CuPy's elementwise functions and any of ours. Rank tables and indices need
        ``check=False``, and random draws a seed.
    *args, **kwargs
        Its arguments. The graph keeps them alive, and every other array that our kernels use. To
        change an input, write into its array.

    Returns
    -------
    graph : callable
        ``graph()`` runs the work on the current stream, and returns what `work` did. Those are
        the same arrays each time. They and all scratch live in a memory pool of the graph's own.

    Examples
    --------
    >>> import cupy as cp, cupy_kernels as ck  # doctest: +SKIP
    >>> x = cp.zeros(2)  # doctest: +SKIP
    >>> graph = ck.capture(lambda: ck.softmax(ck.relu(x)))  # doctest: +SKIP
    >>> x[0] = 100  # doctest: +SKIP
    >>> graph().round()  # doctest: +SKIP
    array([1., 0.])
    """
    if not callable(work):
        raise TypeError(f"capture: work must be callable, not {type(work).__name__}")
    return Graph(work, *args, **kwargs)
