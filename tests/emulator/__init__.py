"""A stand-in for CuPy that runs the real CUDA sources and the real launch code on a CPU.

Device 0 is shaped like an H100. Device 1 is like a T4, the oldest kind that is supported.
"""

from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.emulator import arrays, bindings, modules, pools, products
from tests.support.cards import CARDS, properties


def _properties(index):
    return properties([90, 75][index]) | {
        "name": b"emulator",
        # Few, so that small arrays fill the device as large ones fill a real one.
        "multiProcessorCount": 4,
        "l2CacheSize": [2**22, 2**19][index],
    }


@contextmanager
def _using_device(index):
    previous, arrays.current.device = arrays.current.device, index
    try:
        yield
    finally:
        arrays.current.device = previous


def _on_device(function):
    return lambda array, *args, **options: arrays.asarray(
        function(array.on_device, *args, **options)
    )


class _Stream:
    """Work is done as soon as it is launched, even in a graph, which then does nothing."""

    ptr = 0
    _is_capturing = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def record(self, event):
        return event

    def is_capturing(self):
        return self._is_capturing

    def begin_capture(self):
        self._is_capturing = True

    def end_capture(self):
        self._is_capturing = False
        return SimpleNamespace(launch=lambda: None)


stream = _Stream()

LIBRARIES = bindings.LIBRARIES

cupy = ModuleType("cupy")
cupy.__version__ = "14.2.0+emulated"
cupy.ndarray = arrays.ndarray
cupy.asarray = arrays.asarray
cupy.full = lambda shape, value, dtype: arrays.asarray(np.full(shape, value, dtype))
cupy.from_dlpack = arrays.from_dlpack
cupy.matmul = products.matmul
cupy.ascontiguousarray = lambda array: arrays.asarray(array.on_device)
cupy.fft = SimpleNamespace(
    **{name: _on_device(getattr(np.fft, name)) for name in ("fftn", "ifftn", "rfftn", "irfftn")},
    config=SimpleNamespace(get_plan_cache=list),
)
cupy.RawModule = modules.RawModule
cupy.cuda = SimpleNamespace(
    Device=_using_device,
    Event=lambda **flags: SimpleNamespace(synchronize=lambda: None),
    MemoryPool=pools.MemoryPool,
    MemoryPointer=arrays.MemoryPointer,
    UnownedMemory=lambda ptr, size, owner, device_id: owner,
    Stream=lambda **flags: stream,
    using_allocator=nullcontext,
    get_current_stream=lambda device_id=-1: stream,
    nvrtc=SimpleNamespace(getVersion=lambda: (12, 9), getSupportedArchs=lambda: tuple(CARDS)),
    runtime=SimpleNamespace(
        getDevice=lambda: arrays.current.device,
        setDevice=lambda index: setattr(arrays.current, "device", index),
        getDeviceCount=lambda: 2,
        getDeviceProperties=_properties,
        runtimeGetVersion=lambda: 12090,
    ),
)
