"""`cupy.RawModule`, compiled by g++ and run by scheduler.cpp."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from tests.emulator.arrays import Fault, current, ndarray

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"
COMMAND = (
    *("g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique"),
    "-ffp-contract=off",
    # A misaligned access faults on a GPU. Fortified longjmp refuses to change stacks.
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-U_FORTIFY_SOURCE"),
)

_one_at_a_time = threading.RLock()


def _load(code, mode=ctypes.DEFAULT_MODE):
    key = "\n".join((*COMMAND, *(path.read_text() for path in sorted(HERE.glob("*.h"))), code))
    library = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Other test processes share the cache, and must never see half a file.
        draft = library.with_suffix(f".{os.getpid()}")
        command = [*COMMAND, f"-I{HERE}", "-xc++", "-", "-o", draft]
        done = subprocess.run(command, input=code, text=True, capture_output=True)
        if done.returncode:
            raise Fault(done.stderr)
        draft.replace(library)
    return ctypes.CDLL(library, mode)


@cache
def scheduler():
    """It also stands in for the driver."""
    code = "".join(path.read_text() for path in sorted(HERE.glob("*.cpp")))
    library = _load(code, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


def _address(array):
    return 0 if array is None else array.on_device.ctypes.data


class RawModule:
    def __init__(self, *, code, options):
        self.code = code

    def get_function(self, name):
        with _one_at_a_time:
            scheduler()
            code = f'#include "cuda.h"\n{self.code}\nEMULATOR_EXPORT(ck::{name})\n'
            cluster = re.search(r"__cluster_dims__\((\d+)", code)
            return RawKernel(_load(code), int(cluster[1]) if cluster else 1)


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
        with _one_at_a_time:
            fault = scheduler().launch(self.run_thread, pointers, *shape)
        if fault:
            raise Fault(fault.decode())
        for array in arrays:
            array.data.mem.check_guards()
