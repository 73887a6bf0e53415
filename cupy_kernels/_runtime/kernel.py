"""One instance of a kernel template, and its entry point."""

import os
import sys
import threading
from collections import OrderedDict
from functools import lru_cache
from typing import Any

from cupy_kernels._runtime import compiler, tensor_maps
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.launch import Launch, Loaded
from cupy_kernels._runtime.signature import Signature, TemplateValue, read_signature
from cupy_kernels._runtime.sources import load_source

COMPILE_OPTIONS = ("--std=c++17",)
HOPPER = "-arch=sm_90a"
MAX_BLOCKS = 2**31 - 1
MOST_LOADED = 1024

_loaded: OrderedDict[tuple[object, ...], Loaded] = OrderedDict()
_loading = threading.Lock()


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

    def _load(self, device: Device) -> Loaded:
        bounds = self.max_threads, self.min_blocks, self.cluster
        key = device, self.file, self.signature.instance, bounds, self.options
        with _loading:
            if key not in _loaded:
                module = compiler.Module(device, f"ck_{self.name}", self._source, self.options)
                _loaded[key] = Loaded(self.name, module, self.signature)
                if len(_loaded) > MOST_LOADED:
                    _loaded.popitem(last=False)
            _loaded.move_to_end(key)
            return _loaded[key]

    def _source(self) -> str:
        return load_source(self.file) + self.entry_point(f"ck_{self.name}")

    def bind(
        self, device: Device, blocks: int, threads: int, shared_bytes: int = 0, **values: object
    ) -> Launch:
        """Fix everything but the pointers, and compile. `device` must be current.

        A grid that is too large is cut to the limit, so such a kernel must stride over its work.
        Among the values are the descriptions for each parameter that is TensorMaps.
        """
        return self._bind(device, blocks, threads, shared_bytes, values, needs_all=True)

    def bind_some(
        self, device: Device, blocks: int, threads: int, shared_bytes: int, **values: object
    ) -> Launch:
        """`bind`, for a launch that is given its other values at each call."""
        return self._bind(device, blocks, threads, shared_bytes, values, needs_all=False)

    def _bind(
        self,
        device: Device,
        blocks: int,
        threads: int,
        shared_bytes: int,
        values: dict[str, Any],
        needs_all: bool,
    ) -> Launch:
        if blocks < 1 or not 1 <= threads <= self.max_threads or shared_bytes > device.shared_bytes:
            raise ValueError(
                f"{self.name}: cannot launch {blocks} blocks of {threads} threads and "
                f"{shared_bytes} shared bytes; a block's limits are {self.max_threads} "
                f"and {device.shared_bytes}"
            )
        loaded, encoders = self._load(device), {}
        for index, pointer in loaded.tensor_maps:
            encoders[index] = tensor_maps.encoder(device, values.pop(pointer.name), pointer.maps)
        loaded.struct.check_names(values, needs_all=needs_all)
        launch = Launch(loaded, (min(blocks, MAX_BLOCKS), threads, shared_bytes), values, encoders)
        compiler.require(loaded.module)
        if os.environ.get("CUPY_KERNELS_LOG"):
            text = f"{self.signature.instance}<<<{blocks}, {threads}, {shared_bytes}>>>"
            print(f"cupy_kernels: {text}", file=sys.stderr)
        return launch


def forget() -> None:
    _loaded.clear()
    _signature.cache_clear()


@lru_cache(maxsize=1024)
def _signature(file: str, name: str, template: tuple[tuple[str, TemplateValue], ...]) -> Signature:
    return read_signature(load_source(file), name, dict(template))
