"""A memory pool for one graph or one trial run.

A `cupy.cuda.MemoryPool` that is merely dropped never frees its cached blocks: they and their arena
form a cycle that the garbage collector cannot see.
"""

import weakref
from typing import Any

from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array


class _Owner:
    """Lives as long as any array of one allocation. CuPy's own objects take no weak references."""


class PrivatePool:
    """`close` frees the cached blocks. Each of the others follows when its arrays have gone."""

    def __init__(self, device: Device) -> None:
        self._device, self.blocks = device, device.cupy.cuda.MemoryPool()
        self._in_use: dict[int, Any] = {}
        self._frees_at_once = False

    def malloc(self, size: int) -> Any:
        cuda, pointer = self._device.cupy.cuda, self.blocks.malloc(size)
        if size == 0:
            return pointer
        self._in_use[pointer.ptr] = pointer
        weakref.finalize(owner := _Owner(), self._free, pointer.ptr).atexit = False
        return cuda.MemoryPointer(cuda.UnownedMemory(pointer.ptr, size, owner, self._device.id), 0)

    def owns(self, array: Array) -> bool:
        return array.data.mem.ptr in self._in_use

    def close(self) -> None:
        # The garbage collector may call `_free` meanwhile, and CuPy's lock is not reentrant.
        self._frees_at_once = False
        self._device.run(self.blocks.free_all_blocks)
        self._frees_at_once = True

    def _free(self, address: int) -> None:
        del self._in_use[address]
        if self._frees_at_once:
            self.close()
