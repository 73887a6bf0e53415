"""`cupy.RawModule`, compiled by g++ and run by scheduler.cpp."""

import ctypes
import re
import threading
from functools import cache
from itertools import takewhile

import numpy as np

from tests.emulator import compiler
from tests.emulator.arrays import Fault, current, ndarray

# The scheduler's state is global, so one grid runs at a time.
_launching = threading.Lock()
_loading_scheduler = threading.Lock()


@cache
def _scheduler():
    code = "".join(path.read_text() for path in sorted(compiler.HERE.glob("*.cpp")))
    library = compiler.load(code, compiler.FOR_SCHEDULER, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


def scheduler():
    """It also stands in for the driver."""
    with _loading_scheduler:
        return _scheduler()


def _address(array):
    return 0 if array is None else array.on_device.ctypes.data


class RawModule:
    def __init__(self, *, code, options):
        self.code = code

    def get_function(self, name):
        scheduler()
        code = f'#include "cuda.h"\n{self.code}\nEMULATOR_EXPORT(ck::{name})\n'
        cluster = re.search(r"__cluster_dims__\((\d+)", code)
        library = compiler.load(code, compiler.FOR_KERNELS)
        return RawKernel(library, int(cluster[1]) if cluster else 1)


class RawKernel:
    shared_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, library, cluster):
        self.cluster = cluster
        library.parameter_sizes.restype = ctypes.POINTER(ctypes.c_int)
        self.sizes = list(takewhile(bool, library.parameter_sizes()))
        self.run_thread = library.run_thread
        self.device = current.device
        self.kernel = self

    def __call__(self, grid, block, args, shared_mem=0):
        arrays = [arg for arg in args if isinstance(arg, ndarray)]
        values = [
            np.array(_address(arg) if arg is None or isinstance(arg, ndarray) else arg)
            for arg in args
        ]
        if [value.nbytes for value in values] != self.sizes:
            raise Fault(f"the parameters have sizes {self.sizes}, but got {values}")
        if self.device != current.device or shared_mem > self.max_dynamic_shared_size_bytes:
            raise Fault("the kernel was not set up for this device and this much shared memory")
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        shape = *grid, *block, shared_mem, self.cluster
        with _launching:
            fault = scheduler().launch(self.run_thread, pointers, *shape)
        if fault:
            raise Fault(fault.decode())
        for array in arrays:
            array.data.mem.check_guards()
