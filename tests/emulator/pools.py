"""CuPy's memory pool, as far as counting bytes goes. Emulated arrays never come from it."""

from itertools import count

from tests.emulator import arrays

_addresses = count(512, 512)


class _Pointer:
    def __init__(self, ptr, free):
        self.ptr, self._free = ptr, free

    def __del__(self):
        self._free()


class MemoryPool:
    """A freed block stays cached until `free_all_blocks` is called on its device."""

    def __init__(self):
        self._sizes, self._cached = {}, {0: [], 1: []}

    def malloc(self, size):
        address, cached = next(_addresses), self._cached[arrays.current.device]
        self._sizes[address] = size
        return _Pointer(address, lambda: cached.append(address))

    def free_all_blocks(self):
        cached = self._cached[arrays.current.device]
        while cached:
            del self._sizes[cached.pop()]

    def total_bytes(self):
        return sum(self._sizes.values())
