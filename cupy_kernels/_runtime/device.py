"""Finding CuPy and the GPUs, and saying what to install when they are missing."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import TypeVar

from cupy_kernels._runtime import recording
from cupy_kernels._types import Array, DType, Shape

INSTALL_CUPY = "pip install 'cupy-cuda12x[ctk]' (or 'cupy-cuda13x[ctk]' for CUDA 13)"

_Result = TypeVar("_Result")
_finding = threading.Lock()


class SetupError(RuntimeError):
    """Something that the GPU backend needs is not installed."""


@dataclass(frozen=True, eq=False)
class Device:
    """One GPU. There is one object for each, so it serves as a cache key."""

    cupy: ModuleType
    id: int
    name: str
    arch: int
    shared_bytes: int
    multiprocessors: int
    cache_bytes: int

    @property
    def has_clusters(self) -> bool:
        return self.arch >= 90

    @property
    def has_wgmma(self) -> bool:
        """Only Hopper has it. An older NVRTC refuses sm_90a beside the target that CuPy adds."""
        return self.arch == 90 and _nvrtc_version(self.cupy) >= (12, 9)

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


def _nvrtc_version(cupy: ModuleType) -> tuple[int, ...]:
    try:
        return tuple(cupy.cuda.nvrtc.getVersion())
    except (OSError, RuntimeError):
        # The first compilation says what to install.
        return ()


@lru_cache(maxsize=64)
def _described(cupy: ModuleType, index: int) -> Device:
    facts = cupy.cuda.runtime.getDeviceProperties(index)
    return Device(
        cupy,
        index,
        name=facts["name"].decode(),
        arch=10 * facts["major"] + facts["minor"],
        shared_bytes=facts["sharedMemPerBlockOptin"],
        multiprocessors=facts["multiProcessorCount"],
        cache_bytes=facts["l2CacheSize"],
    )


def _device(cupy: ModuleType, index: int) -> Device:
    # On its own, the cache would give a Device each to threads that miss it at the same moment.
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
