"""Finding CuPy and the GPUs, and saying what to install when they are missing."""

import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeVar

from cupy_kernels._runtime import recording
from cupy_kernels._types import Array, DType, Shape

INSTALL_CUPY = "pip install 'cupy-cuda12x[ctk]' (or 'cupy-cuda13x[ctk]' for CUDA 13)"
# An older NVRTC refuses sm_90a beside the target that CuPy adds.
HOPPER_NVRTC = 12, 9
# TF32's peak over float32's, from NVIDIA's data sheets, where it is more than 2.
# No device attribute gives it.
TF32_SPEEDUPS = {80: 8, 90: 7, 100: 14, 103: 14}
# The driver takes this much shared memory for each block, from sm_80 on.
RESERVED_SHARED_BYTES = 1024

_Result = TypeVar("_Result")
_finding = threading.Lock()


class SetupError(RuntimeError):
    """Something that the GPU backend needs is missing or too old."""


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True, eq=False)
class Device:
    """One GPU. There is one object for each, so it serves as a cache key.

    `shared_bytes` is a block's limit, and `sm_threads` an SM's.
    """

    cupy: ModuleType
    id: int
    name: str
    arch: int
    shared_bytes: int
    sm_count: int
    l2_bytes: int
    sm_threads: int
    sm_shared_bytes: int

    @classmethod
    def of(cls, cupy: ModuleType, index: int, facts: Mapping[str, Any]) -> "Device":
        """`facts` are a cudaDeviceProp."""
        return cls(
            cupy,
            index,
            name=facts["name"].decode(),
            arch=10 * facts["major"] + facts["minor"],
            shared_bytes=facts["sharedMemPerBlockOptin"],
            sm_count=facts["multiProcessorCount"],
            l2_bytes=facts["l2CacheSize"],
            sm_threads=facts["maxThreadsPerMultiProcessor"],
            sm_shared_bytes=facts["sharedMemPerMultiprocessor"],
        )

    @property
    def has_clusters(self) -> bool:
        return self.arch >= 90

    @property
    def has_wgmma(self) -> bool:
        return self.arch == 90 and self.nvrtc_version >= HOPPER_NVRTC

    @property
    def tf32_speedup(self) -> int:
        return TF32_SPEEDUPS.get(self.arch, 2)

    @property
    def nvrtc_version(self) -> tuple[int, ...]:
        """Of the library that CuPy has loaded, which need not be the one installed with it."""
        try:
            return tuple(self.cupy.cuda.nvrtc.getVersion())
        except (OSError, RuntimeError):
            # The first compilation says what to install.
            return ()

    @property
    def nvrtc_name(self) -> str:
        return f"NVRTC {dotted(self.nvrtc_version) or 'not found'}"

    def occupancy(self, threads: int, shared_bytes: int, most: int) -> int:
        """How many such blocks fit on an SM at once, up to `most`."""
        reserved = RESERVED_SHARED_BYTES if self.arch >= 80 else 0
        by_memory = self.sm_shared_bytes // (shared_bytes + reserved)
        return max(1, min(most, self.sm_threads // threads, by_memory))

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """An uninitialised array. This device must be current."""
        array = self.cupy.ndarray(shape, dtype)
        if notes := recording.active():
            notes.allocated(array)
        return array

    def is_capturing(self) -> bool:
        """Whether the current stream is being captured in a graph. This device must be current."""
        return bool(self.cupy.cuda.get_current_stream().is_capturing())

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Call `work` with this device current."""
        if self.cupy.cuda.runtime.getDevice() == self.id:
            return work()
        with self.cupy.cuda.Device(self.id):
            return work()


@lru_cache(maxsize=64)
def _described(cupy: ModuleType, index: int) -> Device:
    return Device.of(cupy, index, cupy.cuda.runtime.getDeviceProperties(index))


@lru_cache(maxsize=64)
def _device(cupy: ModuleType, index: int) -> Device:
    # A cache alone would give a Device each to threads that miss it at the same moment.
    with _finding:
        return _described(cupy, index)


def is_device_array(value: object) -> bool:
    """Whether this is a CuPy array. Nobody has one unless CuPy is already imported."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def device_of(array: Array) -> Device:
    """The GPU that holds a CuPy array."""
    return _device(sys.modules["cupy"], array.data.device_id)


def current_device() -> Device:
    """Import CuPy and return its current GPU, or raise SetupError."""
    try:
        import cupy
    except ImportError as error:
        raise SetupError(f"CuPy cannot be imported: {INSTALL_CUPY}") from error
    try:
        return _device(cupy, cupy.cuda.runtime.getDevice())
    except RuntimeError as error:
        raise SetupError(
            f"CuPy finds no usable GPU ({error}): install an NVIDIA driver, "
            "version 525 or later for CUDA 12 and 580 or later for CUDA 13"
        ) from error
