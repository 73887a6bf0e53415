"""Skipping the checks and the planning of a GPU call that has been seen before.

They depend only on the arrays' forms and the options, and take longer than a small kernel runs.
The first call is recorded, and later ones repeat its allocations and launches on their own arrays.
"""

import marshal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from operator import attrgetter
from typing import Any, TypeAlias

from cupy_kernels._runtime import foreign, keep_alive
from cupy_kernels._runtime.device import device_of, is_device_array
from cupy_kernels._runtime.extent import PACK_BYTES, extent, may_overlap
from cupy_kernels._runtime.recording import Recording, record
from cupy_kernels._types import Array

MOST_REPLAYS = 1024

Work: TypeAlias = Callable[..., Any]

_form = attrgetter("__class__", "shape", "strides", "dtype", "data.device_id")


def _hazards(arguments: Sequence[Array], written: int) -> Iterator[tuple[int, int, int, int]]:
    """Each argument that one must keep clear of, and the distances at which they would overlap."""
    out = arguments[written]
    out_low, out_high = (end - out.data.ptr for end in extent(out))
    for index, array in enumerate(arguments):
        if array is not None and array.data.ptr != out.data.ptr:
            low, high = (end - array.data.ptr for end in extent(array))
            yield written, index, low - out_high, high - out_low


class _Replay:
    def __init__(self, arguments: Sequence[Array], recording: Recording, result: Any) -> None:
        written = [slot for slot, array in enumerate(arguments) if id(array) in recording.updated]
        if result is arguments[-1]:
            self.result = len(arguments) - 1
            written.append(self.result)
        elif isinstance(result, tuple):
            make = type(result)._make  # type: ignore[attr-defined]
            self.result = recording.step(make, *map(recording.array, result))
        else:
            self.result = recording.array(result)
        self.hazards = [hazard for slot in written for hazard in _hazards(arguments, slot)]
        device = device_of(arguments[0])
        runtime = device.cupy.cuda.runtime
        self.device_id, self.current_device = device.id, runtime.getDevice
        # The only GPU is always the current one.
        self.has_rivals = runtime.getDeviceCount() > 1
        self.constants, self.steps = recording.constants[len(arguments) :], recording.steps


# None stands for a call that cannot be replayed.
_replays: dict[tuple[object, ...], _Replay | None] = {}
_UNSEEN: Any = object()


def forget() -> None:
    _replays.clear()


def call(
    work: Work, arrays: tuple[Any, ...], settings: tuple[Any, ...], out: Any, mark: object = None
) -> Any:
    """`work(arrays, *settings, out)`. That returns `out`, a new array or a named tuple of them.

    Any of `arrays` but the first may be None. `settings` start with the function's name. Calls with
    different marks are recorded apart.
    """
    arguments = arrays if out is None else (*arrays, out)
    try:
        # Unlike ==, marshal tells 3 from 3.0 and 0.0 from -0.0, and it takes lists.
        key: tuple[object, ...] = work, mark, marshal.dumps(settings, 2)
        addresses: tuple[int, ...] = ()
        for array in arguments:
            if array is None:
                addresses += (0,)
                key += (None,)
                continue
            addresses += (address := array.data.ptr,)
            key += _form(array), address % PACK_BYTES, addresses.index(address)
        replay = _replays.get(key, _UNSEEN)
    except (AttributeError, TypeError, ValueError):
        if any(map(foreign.is_foreign, arguments)):
            return _call_borrowing(work, arrays, settings, out)
        replay = None
    if replay is _UNSEEN:
        return _first_call(key, arguments, partial(work, arrays, *settings, out), settings)
    if replay is None or (replay.has_rivals and replay.current_device() != replay.device_id):
        return work(arrays, *settings, out)
    for written, index, low, high in replay.hazards:
        if low < addresses[written] - addresses[index] < high:
            return work(arrays, *settings, out)
    if keep_alive.keepers:
        keep_alive.note(arguments)
    values = [*arguments, *replay.constants]
    for slot, action, pick in replay.steps:
        values[slot] = action(pick(values))
    return values[replay.result]


def _call_borrowing(
    work: Work, arrays: tuple[Any, ...], settings: tuple[Any, ...], out: Any
) -> Any:
    with foreign.borrowed(settings[0], (*arrays, out)) as views:
        # A replay skips the check that what it writes may be written.
        frozen = tuple(map(foreign.is_frozen, views))
        return call(work, tuple(views[:-1]), settings, views[-1], frozen)


def _can_record(arguments: Sequence[Any], settings: tuple[Any, ...]) -> bool:
    return (
        all(is_device_array(a) and type(a) is device_of(a).cupy.ndarray for a in arguments)
        and not any(
            a.data.ptr != b.data.ptr and may_overlap(a, b) for a, b in combinations(arguments, 2)
        )
        # marshal writes NumPy's scalars as bare bytes, and so loses their types.
        and repr(marshal.loads(marshal.dumps(settings, 2))) == repr(settings)
    )


def _first_call(
    key: tuple[object, ...], arguments: Sequence[Any], work: Work, settings: tuple[Any, ...]
) -> Any:
    if not _can_record([array for array in arguments if array is not None], settings):
        return work()
    with record(arguments) as recording:
        result = work()
    replay = _Replay(arguments, recording, result)
    if len(_replays) >= MOST_REPLAYS:
        forget()
    _replays[key] = replay if recording.is_usable else None
    return result
