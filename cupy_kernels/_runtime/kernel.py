"""Compiling one instance of a kernel, and launching it with checked arguments."""

import os
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from cupy_kernels._runtime import keep_alive, recording, setup, tensor_maps
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.signature import (
    Parameter,
    Signature,
    TemplateValue,
    checked,
    pack,
    read_signature,
    zero_of,
)
from cupy_kernels._runtime.sources import load_source
from cupy_kernels._types import Array

COMPILE_OPTIONS = ("--std=c++17",)
HOPPER = "-arch=sm_90a"
MAX_BLOCKS = 2**31 - 1

_compiling = threading.Lock()


class Kernel:
    """One instance of a `CK_KERNEL` template in kernels_cu/. Nothing is compiled yet.

    `max_threads` and `min_blocks` are its launch bounds, which cap its registers. Without
    `fuses`, only explicit `fma` calls are fused, so every instance rounds in the same way.
    `cluster` consecutive blocks run together and can reach each other's shared memory.
    A kernel that takes TensorMaps is compiled for sm_90a, and needs `Device.has_wgmma`.
    """

    def __init__(
        self,
        file: str,
        name: str,
        max_threads: int,
        min_blocks: int = 1,
        *,
        fuses: bool = True,
        cluster: int = 1,
        **template: TemplateValue,
    ) -> None:
        self.file = file
        self.name = name
        self.max_threads = max_threads
        self.min_blocks = min_blocks
        self.cluster = cluster
        self.signature = _signature(file, name, tuple(template.items()))
        for_hopper = any(pointer.maps for pointer in self.signature.pointers)
        self.options = COMPILE_OPTIONS + ("--fmad=false",) * (not fuses) + (HOPPER,) * for_hopper

    def body(self) -> str:
        return self.signature.call("VirtualBlock{int(blockIdx.x), int(gridDim.x)}") + ";"

    def entry_point(self, symbol: str) -> str:
        """The `extern "C"` function that calls this instance. CuPy caches those on disk.

        The values arrive as one struct, since every argument of a launch costs host time.
        """
        pointers, values = self.signature.pointers, self.signature.values
        declarations = ", ".join([*(p.declaration for p in pointers), f"{symbol}_values values"])
        cluster = f"__cluster_dims__({self.cluster}, 1, 1) " if self.cluster > 1 else ""
        return (
            f"namespace ck {{\n"
            f"struct {symbol}_values {{ {' '.join(f'{p.declaration};' for p in values)} }};\n"
            f'extern "C" __global__ void __launch_bounds__({self.max_threads}, {self.min_blocks})\n'
            f"{cluster}{symbol}({declarations}) {{ {self.body()} }}\n}}\n"
        )

    def bind(
        self, device: Device, blocks: int, threads: int, shared_bytes: int = 0, **values: object
    ) -> "Launch":
        """Fix everything but the pointers, and compile. `device` must be current.

        A grid that is too large is cut to the limit, so such a kernel must stride over its work.
        Among the values are the descriptions for each parameter that is TensorMaps.
        """
        if blocks < 1 or not 1 <= threads <= self.max_threads or shared_bytes > device.shared_bytes:
            raise ValueError(
                f"{self.name}: cannot launch {blocks} blocks of {threads} threads and "
                f"{shared_bytes} shared bytes; a block's limits are {self.max_threads} "
                f"and {device.shared_bytes}"
            )
        encoders = {
            index: tensor_maps.encoder(device, cast(Any, values.pop(p.name)), p.maps)
            for index, p in enumerate(self.signature.pointers)
            if p.maps
        }
        packed = pack(self.name, self.signature.values, values)
        symbol = f"ck_{self.name}"
        with _compiling:
            function = _compile(device, self.file, symbol, self.entry_point(symbol), self.options)
        if os.environ.get("CUPY_KERNELS_LOG"):
            launch = f"{self.signature.instance}<<<{blocks}, {threads}, {shared_bytes}>>>"
            print(f"cupy_kernels: {launch}", file=sys.stderr)
        grid, block = (min(blocks, MAX_BLOCKS),), (threads,)
        # Even a keyword shows in a small call's host time.
        start = partial(
            function, grid, block, **({"shared_mem": shared_bytes} if shared_bytes else {})
        )
        return Launch(self, start, packed, encoders)

    def bind_some(
        self, device: Device, blocks: int, threads: int, shared_bytes: int, **values: object
    ) -> "Launch":
        """`bind`, for a launch that is given its other values at each call."""
        zeros = {p.name: zero_of(p.dtype) for p in self.signature.values}
        return self.bind(device, blocks, threads, shared_bytes, **zeros | values)


class Launch:
    """A compiled kernel with its grid and values."""

    def __init__(
        self,
        kernel: Kernel,
        start: Callable[[Any], None],
        struct: Array,
        encoders: dict[int, Callable[[Array], object]],
    ) -> None:
        self.kernel = kernel
        self._start = start
        self._struct = struct
        self._encoders = encoders
        self._values = self._argument({})

    def _argument(self, changes: dict[str, object]) -> object:
        # An empty struct still takes a byte.
        memory = bytearray(self._struct.tobytes() or b"\0")
        struct: Array = np.ndarray((), self._struct.dtype, memory)
        for name, value in changes.items():
            struct[name] = checked(f"{self.kernel.name}: {name}", struct.dtype[name], value)
        return np.void(bytes(memory))

    def __call__(self, *arrays: Array | None, **changes: object) -> None:
        """Launch with one array, or None, for each pointer. `changes` replace bound values."""
        pointers = self.kernel.signature.pointers
        if len(arrays) != len(pointers) or not all(map(_fits, arrays, pointers)):
            given = (getattr(array, "dtype", type(array).__name__) for array in arrays)
            raise TypeError(
                f"{self.kernel.name}: takes ({', '.join(p.declaration for p in pointers)}), "
                f"but got ({', '.join(map(str, given))})"
            )
        values = self._argument(changes) if changes else self._values
        arguments = [*arrays, values]
        for index, encode in self._encoders.items():
            arguments[index] = encode(arrays[index])
        self._start(tuple(arguments))
        keep_alive.note(arrays)
        if notes := recording.active():
            slot = notes.constant(values)
            if isinstance(changes.get("seed"), recording.CurrentSeed):
                slot = notes.step(self._reseeded, slot)
            slots = list(map(notes.pointer, arrays))
            for index, encode in self._encoders.items():
                slots[index] = notes.step(encode, slots[index])
            notes.step(self._start, *slots, slot)

    def _reseeded(self, values: Any) -> object:
        memory, start = bytearray(values.tobytes()), self._struct.dtype.fields["seed"][1]
        memory[start : start + 8] = recording.current_seed().to_bytes(8, "little")
        return np.void(bytes(memory))


def _fits(array: Array, pointer: Parameter) -> bool:
    if not hasattr(array, "dtype"):
        return array is None
    return pointer.dtype is None or bool(array.dtype == pointer.dtype)


@lru_cache(maxsize=1024)
def _signature(file: str, name: str, template: tuple[tuple[str, TemplateValue], ...]) -> Signature:
    return read_signature(load_source(file), name, dict(template))


@lru_cache(maxsize=1024)
def _compile(
    device: Device, file: str, symbol: str, entry_point: str, options: tuple[str, ...]
) -> Any:
    setup.check_support(device)
    try:
        code = load_source(file) + entry_point
        function = device.cupy.RawModule(code=code, options=options).get_function(symbol)
    except Exception as error:
        setup.explain_failed_compilation(device, error)
        raise
    # Raised once and for all, so that launches from different threads cannot lower it again.
    function.max_dynamic_shared_size_bytes = device.shared_bytes - function.shared_size_bytes
    return function.kernel
