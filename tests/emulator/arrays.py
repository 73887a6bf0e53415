"""The part of `cupy.ndarray` that the package uses, on guarded and poisoned host memory."""

import ctypes
import threading
from math import prod
from operator import attrgetter
from typing import NamedTuple

import numpy as np

GUARD_BYTES = 4096
# All ones is a NaN in every float type, so reading what was never written spoils the result.
POISON = 0xFF


class Fault(AssertionError):
    """Something that would fail, or go unnoticed, on a GPU."""


class _Current(threading.local):
    device = 0


current = _Current()


class Allocation:
    def __init__(self, size):
        self.bytes = np.full(size + 2 * GUARD_BYTES + 256, POISON, np.uint8)
        self.start = GUARD_BYTES + -self.bytes.ctypes.data % 256
        self.stop = self.start + size
        self.device_id = current.device

    @property
    def ptr(self):
        return self.bytes.ctypes.data

    def check_guards(self):
        if min(self.bytes[: self.start].min(), self.bytes[self.stop :].min()) != POISON:
            raise Fault("a kernel wrote outside an array")

    def set_bytes(self, first, value, size):
        self.bytes[first : first + size] = value


class MemoryPointer(NamedTuple):
    mem: Allocation
    ptr: int

    @property
    def device_id(self):
        return self.mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr + offset)

    def memset_async(self, value, size):
        self.mem.set_bytes(self.ptr - self.mem.ptr, value, size)


class ndarray:
    """No subclass of NumPy's, so that nothing treats it as a host array by accident."""

    allocate = Allocation

    def __new__(cls, shape, dtype=float, memptr=None, strides=None):
        self = super().__new__(cls)
        if memptr is None:
            mem = cls.allocate(prod(shape) * np.dtype(dtype).itemsize)
            offset = mem.start
        else:
            mem, offset = memptr.mem, memptr.ptr - memptr.mem.bytes.ctypes.data
        self._mem, self._host = mem, np.ndarray(shape, dtype, mem.bytes, offset, strides)
        return self

    dtype, flags, itemsize, nbytes, ndim, shape, size, strides = (
        property(attrgetter(f"_host.{name}"))
        for name in "dtype flags itemsize nbytes ndim shape size strides".split()
    )

    def __len__(self):
        return len(self._host)

    def __bool__(self):
        return bool(self._host)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    @property
    def data(self):
        return MemoryPointer(self._mem, self._host.ctypes.data)

    @property
    def on_device(self):
        """The elements, for work that a GPU would do."""
        if self._mem.device_id != current.device:
            raise Fault(f"an array of device {self._mem.device_id} is used on {current.device}")
        if self.size and any(n % self.itemsize for n in (self.data.ptr, *self.strides)):
            raise Fault("misaligned address")
        return self._host

    def _view(self, host):
        if host.size and not np.may_share_memory(host, self._host):
            return asarray(host)
        view = object.__new__(type(self))
        view._mem, view._host = self._mem, host
        return view

    def __getitem__(self, index):
        return self._view(self._host[index])

    def __setitem__(self, index, value):
        self.on_device[index] = value if np.isscalar(value) else value.on_device

    def reshape(self, *shape):
        return self._view(self._host.reshape(*shape))

    def transpose(self, *axes):
        return self._view(self._host.transpose(*axes))

    def swapaxes(self, first, second):
        return self._view(self._host.swapaxes(first, second))

    def astype(self, dtype):
        host = self.on_device.astype(dtype)
        result = ndarray(host.shape, dtype, strides=host.strides)
        result._host[...] = host
        return result

    def __dlpack__(self, **options):
        return self._host.__dlpack__(**options)

    def get(self):
        return self._host.copy()


def asarray(host):
    result = ndarray(host.shape, host.dtype)
    result.on_device[...] = host
    return result


class _Borrowed(Allocation):
    """The memory of another library's array, which it keeps alive. It has no guards."""

    def __init__(self, host, device_id):
        low, high = np.lib.array_utils.byte_bounds(host)
        self.bytes = np.frombuffer((ctypes.c_char * (high - low)).from_address(low), np.uint8)
        self.host, self.device_id = host, device_id

    def check_guards(self):
        pass


def from_dlpack(producer):
    """Of one that names a GPU, but exports host memory. Like CuPy, this ignores the flags."""
    host = np.from_dlpack(producer)
    memory = _Borrowed(host, producer.__dlpack_device__()[1])
    return ndarray(host.shape, host.dtype, MemoryPointer(memory, host.ctypes.data), host.strides)
