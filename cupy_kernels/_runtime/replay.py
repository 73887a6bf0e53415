"""Skipping the checks and the planning of a GPU call that has been seen before.

They depend only on the arrays' forms and the options, and take longer than a small kernel runs.
The first call is recorded, and later ones repeat its allocations and launches on their own arrays.
"""

import marshal
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from cupy_kernels._runtime.device import device_of, is_device_array
from cupy_kernels._runtime.recording import Recording, record
from cupy_kernels._types import Array

MOST_REPLAYS = 1024
# Kernels are chosen by their arrays' alignment, up to this many bytes.
ALIGNMENT = 16

_form = attrgetter("__class__", "shape", "strides", "dtype", "data.device_id")


class _Replay:
    def __init__(self, first: Array, recording: Recording, result: Any) -> None:
        if isinstance(result, tuple):
            slots = [recording.constant(a) if a is None else recording.array(a) for a in result]
            self.result = recording.step(type(result)._make, *slots)  # type: ignore[attr-defined]
        else:
            self.result = recording.array(result)
        device = device_of(first)
        self.device_id, self.current_device = device.id, device.cupy.cuda.runtime.getDevice
        self.constants, self.steps = recording.constants, recording.steps


# None stands for a call that cannot be replayed.
_replays: dict[tuple[object, ...], _Replay | None] = {}


def forget() -> None:
    _replays.clear()


def _is_plain(settings: tuple[Any, ...]) -> bool:
    """Whether marshal keeps all there is to know. It writes NumPy's scalars as bare bytes."""
    return repr(marshal.loads(marshal.dumps(settings, 2))) == repr(settings)


def call(work: Callable[..., Any], arrays: Sequence[Any], settings: tuple[Any, ...]) -> Any:
    """`work(arrays, *settings)`, which must return new arrays: one, or a named tuple."""
    try:
        # Unlike ==, marshal tells 3 from 3.0 and 0.0 from -0.0, and it takes lists.
        key = work, *map(_form, arrays), *[a.data.ptr % ALIGNMENT for a in arrays]
        key += (marshal.dumps(settings, 2),)
        replay = _replays[key]
    except KeyError:
        return _first_call(key, work, arrays, settings)
    except (AttributeError, TypeError, ValueError):
        replay = None
    if replay is None or replay.current_device() != replay.device_id:
        return work(arrays, *settings)
    values = replay.constants.copy()
    values[: len(arrays)] = arrays
    for slot, action, pick in replay.steps:
        values[slot] = action(pick(values))
    return values[replay.result]


def _first_call(
    key: tuple[object, ...],
    work: Callable[..., Any],
    arrays: Sequence[Any],
    settings: tuple[Any, ...],
) -> Any:
    is_bare = is_device_array(arrays[0]) and {*map(type, arrays)} == {
        device_of(arrays[0]).cupy.ndarray
    }
    if not (is_bare and _is_plain(settings)):
        return work(arrays, *settings)
    with record(arrays) as recording:
        result = work(arrays, *settings)
    replay = _Replay(arrays[0], recording, result)
    if len(_replays) >= MOST_REPLAYS:
        forget()
    _replays[key] = replay if recording.is_usable else None
    return result
