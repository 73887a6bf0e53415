"""Compiling kernels with NVRTC: each one once, and different ones side by side."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from os import cpu_count
from typing import Any

from cupy_kernels._runtime import progress, setup
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.recording import this_thread

MINIMAL, MINIMAL_NVRTC = "--minimal", (12, 4)


class Module:
    """One kernel instance on one device. `source` gives its text, when it is first needed."""

    def __init__(
        self, device: Device, symbol: str, source: Callable[[], str], options: tuple[str, ...]
    ) -> None:
        self._device, self._symbol, self._source, self._options = device, symbol, source, options
        self._lock = threading.Lock()
        self._function: Any = None

    def function(self) -> Any:
        """The compiled kernel. A compilation that failed is tried again."""
        if self._function is None:
            with self._lock:
                self._function = self._function or self._device.run(self._compile)
        return self._function

    def _compile(self) -> Any:
        device = self._device
        setup.check_support(device)
        # NVRTC parses under one lock for the whole process, and this has it parse less.
        options = self._options + (MINIMAL,) * (device.nvrtc_version >= MINIMAL_NVRTC)
        try:
            with progress.compiling():
                module = device.cupy.RawModule(code=self._source(), options=options)
                function = module.get_function(self._symbol)
        except Exception as error:
            setup.explain_failed_compilation(device, error)
            raise
        # Raised once and for all, so that launches from different threads cannot lower it again.
        function.max_dynamic_shared_size_bytes = device.shared_bytes - function.shared_size_bytes
        return function.kernel


def is_deferring() -> bool:
    """Whether this thread only collects kernels, and must launch nothing."""
    return this_thread.defer is not None


def require(module: Module) -> None:
    """Compile it now, or within `deferring` in the background."""
    if this_thread.defer is None:
        module.function()
    else:
        this_thread.defer(module)


@contextmanager
def deferring() -> Iterator[None]:
    """What this thread requires is compiled on all cores, and is ready when the block ends."""
    pool, outer = ThreadPoolExecutor(cpu_count(), "cupy_kernels_nvrtc"), this_thread.defer
    futures: dict[Module, Future[Any]] = {}

    def submit(module: Module) -> None:
        if module not in futures:
            futures[module] = pool.submit(module.function)

    this_thread.defer = submit
    try:
        yield
        for future in futures.values():
            future.result()
    finally:
        this_thread.defer = outer
        pool.shutdown(cancel_futures=True)
