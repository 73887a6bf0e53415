"""The three places where a test can run: NumPy, the emulator and a GPU."""

from functools import cache

import numpy as np

from cupy_kernels._runtime.device import SetupError, current_device


@cache
def real_cupy():
    try:
        return current_device().cupy
    except SetupError:
        return None


def _owner(host):
    """The bytes of the buffer that `host` views, and the view's offset in them."""
    owner = host
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    offset = host.ctypes.data - owner.ctypes.data if host.size else 0
    return owner.ravel("K").view(np.uint8), offset


class Backend:
    def put_all(self, *hosts):
        return [self.put(host) for host in hosts]

    def call(self, function, *args, **kwargs):
        """Run `function` here on copies of its NumPy arguments, and bring back what it returns."""
        args = [self.put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        result = function(*args, **kwargs)
        if isinstance(result, tuple):
            return [None if item is None else self.get(item) for item in result]
        return self.get(result)


class NumpyBackend(Backend):
    name = "numpy"

    def put(self, host):
        memory, offset = _owner(host)
        return np.ndarray(host.shape, host.dtype, memory.copy(), offset, host.strides)

    def get(self, array):
        assert isinstance(array, np.ndarray)
        return array.copy()


class DeviceBackend(Backend):
    def __init__(self, name, cupy):
        self.name, self.cupy = name, cupy

    def put(self, host):
        """A copy with the same strides and the same misalignment."""
        if host.size == 0:
            return self.cupy.ndarray(host.shape, host.dtype)
        memory, offset = _owner(host)
        start = self.cupy.asarray(memory).data + offset
        return self.cupy.ndarray(host.shape, host.dtype, start, host.strides)

    def get(self, array):
        assert isinstance(array, self.cupy.ndarray)
        if array.size == 0:
            return np.empty(array.shape, array.dtype)
        spans = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
        low = sum(span for span in spans if span < 0)
        size = sum(map(abs, spans)) + array.itemsize
        memory = self.cupy.ndarray((size,), np.uint8, array.data + low).get()
        return np.ndarray(array.shape, array.dtype, memory, -low, array.strides).copy()
