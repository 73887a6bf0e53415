"""Noting what one call asks of the GPU, so that it can be done again without the deciding.

The runtime reports each allocation and launch here. An array is remembered by its place in an
argument or an allocation, so the steps apply to other arguments of the same form. Work that is
done in any other way must call `abandon`. Arguments that overlap must start at the same address.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, TypeAlias

from cupy_kernels._runtime.extent import extent
from cupy_kernels._types import Array

# Past these a call is slow for other reasons, and holding its scratch to the end would cost memory.
# The largest allocation, which is usually the result, does not count.
MOST_STEPS = 64
MOST_BYTES = 2**28

# (slot, action, pick) stands for `values[slot] = action(pick(values))`.
Step: TypeAlias = tuple[int, Callable[[Any], Any], Callable[[list[Any]], Any]]


def _view(offset: int, shape: Any, dtype: Any, strides: Any, owner: Array) -> Array:
    return type(owner)(shape, dtype, owner.data + offset, strides)


class Recording:
    """The first slots hold the arguments. The others hold constants and what steps produce."""

    def __init__(self, arguments: Sequence[Array]) -> None:
        self.constants: list[Any] = [None] * len(arguments)
        self.steps: list[Step] = []
        # The ids of the arguments, other than `out`, that the call writes.
        self.updated: set[int] = set()
        # Holding the allocations keeps a later one from taking the same addresses.
        self._owners = {slot: array for slot, array in enumerate(arguments) if array is not None}
        self.most_steps, self.most_bytes = MOST_STEPS, MOST_BYTES
        self._bytes = self._largest = 0
        self._is_complete = True

    @property
    def is_usable(self) -> bool:
        scratch = self._bytes - self._largest
        is_small = len(self.steps) <= self.most_steps and scratch <= self.most_bytes
        return self._is_complete and is_small

    def abandon(self) -> None:
        self._is_complete = False

    def constant(self, value: object) -> int:
        self.constants.append(value)
        return len(self.constants) - 1

    def step(self, action: Callable[[Any], Any], *slots: int) -> int:
        """`action` is given the one slot's value, or a tuple of several."""
        slot = self.constant(None)
        self.steps.append((slot, action, itemgetter(*slots)))
        return slot

    def allocated(self, array: Array) -> None:
        self._bytes += array.nbytes
        self._largest = max(self._largest, array.nbytes)
        # As in NumPy, __new__ does all the work, and going straight to it is quicker.
        kind = array.__class__
        slot = self.step(partial(kind.__new__, kind, array.shape), self.constant(array.dtype))
        self._owners[slot] = array

    def _place(self, array: Array) -> tuple[int, int]:
        """The slot of the array that holds this one, and the distance between their addresses."""
        low, high = extent(array)
        for slot, owner in self._owners.items():
            owner_low, owner_high = extent(owner)
            if array.size and owner.size and owner_low <= low and high <= owner_high:
                return slot, array.data.ptr - owner.data.ptr
        self.abandon()
        return 0, 0

    def pointer(self, array: Array | None) -> int:
        """The slot of any array that starts where this one does."""
        if array is None:
            return self.constant(None)
        slot, offset = self._place(array)
        return self.array(array) if offset else slot

    def array(self, array: Array | None) -> int:
        """The slot of an array with this one's address, shape, strides and dtype."""
        if array is None:
            return self.constant(None)
        slot, offset = self._place(array)
        owner = self._owners[slot]
        if (offset, array.dtype, array.size) == (0, owner.dtype, owner.size):
            if (array.shape, array.strides) == (owner.shape, owner.strides):
                return slot
            if array.flags.c_contiguous and owner.flags.c_contiguous:
                return self.step(methodcaller("reshape", array.shape), slot)
        return self.step(partial(_view, offset, array.shape, array.dtype, array.strides), slot)


class CurrentSeed(int):
    """As a launch's `seed`, it is replaced in each replay by the one that was set last."""


class _Thread(threading.local):
    recording: Recording | None = None
    seed = CurrentSeed()


_thread = _Thread()


def active() -> Recording | None:
    """This thread's recording, while it is still of use."""
    recording = _thread.recording
    return recording if recording is not None and recording.is_usable else None


def abandon() -> None:
    if _thread.recording is not None:
        _thread.recording.abandon()


def allow(*, steps: int = 0, scratch_bytes: int = 0) -> None:
    """Raise the limits, for work whose planning takes as long as even a large call runs."""
    if notes := active():
        notes.most_steps += steps
        notes.most_bytes += scratch_bytes


def set_seed(seed: int) -> None:
    _thread.seed = CurrentSeed(seed)


def current_seed() -> CurrentSeed:
    return _thread.seed


def note_update(argument: Array) -> None:
    if _thread.recording is not None:
        _thread.recording.updated.add(id(argument))


def run_on_host(action: Callable[[tuple[Array, Array]], None], a: Array, b: Array) -> None:
    """Call `action((a, b))` now, and at this point of every replay. It may raise."""
    action((a, b))
    if notes := active():
        notes.step(action, notes.array(a), notes.array(b))


@contextmanager
def record(arguments: Sequence[Array]) -> Iterator[Recording]:
    _thread.recording = recording = Recording(arguments)
    try:
        yield recording
    finally:
        _thread.recording = None
