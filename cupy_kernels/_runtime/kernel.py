"""Compiling one instance of a kernel, and launching it with checked arguments."""

import os
import re
import sys
import threading
from functools import lru_cache
from typing import Any

from cupy_kernels._runtime.device import INSTALL_CUPY, Device, SetupError
from cupy_kernels._runtime.signature import Signature, TemplateValue, convert, read_signature
from cupy_kernels._runtime.sources import load_source
from cupy_kernels._types import Array

COMPILE_OPTIONS = ("--std=c++17",)
MAX_BLOCKS = 2**31 - 1

_MISSING_TOOLKIT = re.compile(r"CUDA headers|(cannot|could not) open source file|libnvrtc|nvrtc64")
_compiling = threading.Lock()


class Kernel:
    """One instance of a `CK_KERNEL` template in kernels_cu/. Nothing is compiled yet.

    `max_threads` and `min_blocks` are its launch bounds, which cap its registers.
    """

    def __init__(
        self, file: str, name: str, max_threads: int, min_blocks: int = 1, **template: TemplateValue
    ) -> None:
        self.file = file
        self.name = name
        self.max_threads = max_threads
        self.min_blocks = min_blocks
        self.signature = _signature(file, name, tuple(template.items()))

    def entry_point(self, symbol: str) -> str:
        """The `extern "C"` function that calls this instance. CuPy caches those on disk."""
        parameters = self.signature.parameters
        return (
            f'namespace ck {{\nextern "C" __global__ void '
            f"__launch_bounds__({self.max_threads}, {self.min_blocks})\n"
            f"{symbol}({', '.join(p.declaration for p in parameters)}) {{\n"
            f"  {self.signature.instance}({', '.join(p.name for p in parameters)});\n}}\n}}\n"
        )

    def bind(
        self, device: Device, blocks: int, threads: int, shared_bytes: int = 0, **values: object
    ) -> "Launch":
        """Fix everything but the pointers, and compile. `device` must be current.

        Kernels stride over their work, so a grid that is too large is cut to the limit.
        """
        if blocks < 1 or not 1 <= threads <= self.max_threads or shared_bytes > device.shared_bytes:
            raise ValueError(
                f"{self.name}: cannot launch {blocks} blocks of {threads} threads and "
                f"{shared_bytes} shared bytes; a block's limits are {self.max_threads} "
                f"and {device.shared_bytes}"
            )
        parameters = [p for p in self.signature.parameters if not p.is_pointer]
        if set(values) != {p.name for p in parameters}:
            raise TypeError(
                f"{self.name}: takes the values {[p.name for p in parameters]}, "
                f"but got {list(values)}"
            )
        constants = tuple(convert(self.name, p, values[p.name]) for p in parameters)
        symbol = f"ck_{self.name}"
        with _compiling:
            function = _compile(device, self.file, symbol, self.entry_point(symbol))
        if os.environ.get("CUPY_KERNELS_LOG"):
            launch = f"{self.signature.instance}<<<{blocks}, {threads}, {shared_bytes}>>>"
            print(f"cupy_kernels: {launch}", file=sys.stderr)
        return Launch(self, function, min(blocks, MAX_BLOCKS), threads, shared_bytes, constants)


class Launch:
    """A compiled kernel with its grid and values. Call it with one array for each pointer."""

    def __init__(
        self,
        kernel: Kernel,
        function: Any,
        blocks: int,
        threads: int,
        shared_bytes: int,
        constants: tuple[Any, ...],
    ) -> None:
        self.kernel = kernel
        self._function = function
        self._grid, self._block = (blocks,), (threads,)
        self._shared_bytes = shared_bytes
        self._constants = constants
        self._pointers = [p for p in kernel.signature.parameters if p.is_pointer]
        self._dtypes = [p.dtype for p in self._pointers]

    def __call__(self, *arrays: Array) -> None:
        dtypes = [getattr(array, "dtype", type(array).__name__) for array in arrays]
        if dtypes != self._dtypes:
            raise TypeError(
                f"{self.kernel.name}: takes ({', '.join(p.declaration for p in self._pointers)}), "
                f"but got ({', '.join(map(str, dtypes))})"
            )
        arguments = arrays + self._constants
        self._function(self._grid, self._block, arguments, shared_mem=self._shared_bytes)


@lru_cache(maxsize=1024)
def _signature(file: str, name: str, template: tuple[tuple[str, TemplateValue], ...]) -> Signature:
    return read_signature(load_source(file), name, dict(template))


@lru_cache(maxsize=1024)
def _compile(device: Device, file: str, symbol: str, entry_point: str) -> Any:
    try:
        code = load_source(file) + entry_point
        function = device.cupy.RawModule(code=code, options=COMPILE_OPTIONS).get_function(symbol)
    except Exception as error:
        # CuPy reports a missing toolkit under several exception types.
        if _MISSING_TOOLKIT.search(str(error)):
            message = f"NVRTC or the CUDA headers are missing: {INSTALL_CUPY}"
            raise SetupError(message) from error
        raise
    # Raised once and for all, so that launches from different threads cannot lower it again.
    function.max_dynamic_shared_size_bytes = device.shared_bytes - function.shared_size_bytes
    return function
