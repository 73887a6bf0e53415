"""A stand-in for CuPy on which calls are checked, planned and bound, but nothing is computed.

Its arrays take no memory and its kernels no compiler. So any size, any card and any number of
kernels can be tried without a GPU.
"""

import mmap
import re
import sys
import weakref
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import numpy as np

from cupy_kernels._runtime import replay, setup
from cupy_kernels._runtime.kernel import MAX_BLOCKS
from tests import emulator
from tests.emulator import arrays, bindings, products
from tests.support.cards import properties

living = weakref.WeakSet()
_DRIVER = SimpleNamespace(cuTensorMapEncodeTiled=lambda *_: 0, cuTensorMapEncodeIm2col=lambda *_: 0)


class Allocation:
    """Addresses that cannot be written, and so need no memory behind them."""

    start = device_id = 0
    is_used = False

    def __init__(self, size):
        addresses = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE, mmap.PROT_READ)
        self.bytes = np.frombuffer(addresses, np.uint8)
        self.ptr = self.bytes.ctypes.data
        living.add(self)

    def set_bytes(self, first, value, size):
        self.is_used = True


def _use(*values, out=None):
    for value in (*values, out):
        if isinstance(value, ndarray):
            value.data.mem.is_used = True


class ndarray(arrays.ndarray):
    allocate = Allocation

    def __setitem__(self, index, value):
        _use(self, value)

    def get(self):
        """The package reads only the number of a table's first bad row. This is past the last."""
        return np.full(self.shape, np.iinfo(self.dtype).max)


def _transform(array, lengths=(), axes=(), norm=None):
    _use(array)
    shape = array.shape[: array.ndim - len(lengths)] + lengths
    return ndarray(shape, np.result_type(array.dtype, 1j))


_FFT = SimpleNamespace(
    **dict.fromkeys(["fftn", "ifftn", "rfftn", "irfftn"], _transform),
    config=emulator.cupy.fft.config,
)


class _Kernel:
    shared_size_bytes = 0

    def __init__(self, code, facts):
        self.kernel = self
        threads, blocks = map(int, re.findall(r"__launch_bounds__\((\d+), (\d+)\)", code)[-1])
        assert threads <= 1024
        assert threads * blocks <= facts["maxThreadsPerMultiProcessor"], "the bounds are ignored"
        assert "__cluster_dims__" not in code or facts["major"] >= 9

    def __call__(self, grid, block, args, shared_mem=0):
        assert len(grid) == 1, "a grid's other axes end at 65,535"
        assert 0 < grid[0] < MAX_BLOCKS, "the grid was cut short"
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        sizes = (arg.nbytes if isinstance(arg, np.void) else 8 for arg in args)
        assert sum(sizes) <= 4096, "the parameters are too large"
        _use(*args)


class Phantom:
    """`modules` holds the arguments of each RawModule that would have been compiled."""

    name = "phantom"

    def __init__(self, arch):
        self.modules, self.cupy = [], ModuleType("cupy")
        cuda, self.facts = emulator.cupy.cuda, properties(arch)
        runtime = _changed(cuda.runtime, getDeviceProperties=lambda index: self.facts)
        vars(self.cupy).update(
            vars(emulator.cupy),
            ndarray=ndarray,
            matmul=_use,
            ascontiguousarray=lambda array: array,
            fft=_FFT,
            RawModule=self._module,
            cuda=_changed(cuda, runtime=runtime),
        )

    def _module(self, **arguments):
        self.modules.append(arguments)
        return SimpleNamespace(get_function=lambda name: _Kernel(arguments["code"], self.facts))

    def rehearse(self, case):
        """Make a case's plain calls, on arrays of any size."""
        arrays = {name: case.blank(ndarray, name, shape) for name, shape in case.shapes.items()}
        y = case.function(**arrays, **case.options)
        if case.backward:
            case.backward(case.blank(ndarray, "dy", y.shape), **arrays, **case.options)

    def put(self, host):
        """An array with the same strides and the same misalignment."""
        spans = [(size - 1) * step for size, step in zip(host.shape, host.strides, strict=True)]
        start = -sum(span for span in spans if span < 0)
        start += (host.ctypes.data - start) % 16
        memory = ndarray((start + sum(map(abs, spans)) + host.itemsize,), np.uint8)
        return ndarray(host.shape, host.dtype, memory.data + start, host.strides)


def _changed(namespace, **changes):
    return SimpleNamespace(**vars(namespace) | changes)


@contextmanager
def planning(arch=90):
    """Within this, the package takes a new Phantom for CuPy."""
    phantom, real = Phantom(arch), sys.modules.get("cupy")
    sys.modules["cupy"] = phantom.cupy
    try:
        libraries = emulator.LIBRARIES | {
            "cuda.bindings.driver": bindings.driver_of(lambda: _DRIVER),
            "nvmath.bindings.cublas": _changed(products.cublas, gemm_strided_batched_ex=_use),
        }
        with patch.object(setup, "library", libraries.get):
            yield phantom
    finally:
        replay.forget()
        del sys.modules["cupy"]
        if real is not None:
            sys.modules["cupy"] = real
