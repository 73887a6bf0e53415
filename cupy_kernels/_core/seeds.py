"""Seeds, which change from call to call and so must stay out of what a replay is found by."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._core import checks, host
from cupy_kernels._core.call import Call
from cupy_kernels._runtime import foreign, recording
from cupy_kernels._runtime.device import current_device, device_of, is_device_array
from cupy_kernels._types import Array

Seed: TypeAlias = SupportsIndex | Array | None

# Stands among the options for the seed that this thread has just set.
_CURRENT = frozenset({"the current seed"})
_source: ContextVar[Callable[[], int]] = ContextVar("source", default=lambda: secrets.randbits(64))


@contextmanager
def drawn_by(source: Callable[[], int]) -> Iterator[None]:
    """Within this, `source` gives the seed of each call that has none."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def fresh(x: object, training: object = True) -> int | None:
    """None outside training, and during graph capture, where every run would get the same one."""
    if training is False:
        return None
    device = (
        device_of(x) if is_device_array(x) else current_device() if foreign.is_foreign(x) else None
    )
    return None if device and device.run(device.is_capturing) else _source.get()()


def apply(
    body: Callable[..., Array],
    function: str,
    arrays: tuple[Array, ...],
    options: tuple[Any, ...],
    out: Array | None,
) -> Array:
    """`body(function, arrays, options, out)`, where the options end with `training` and a seed."""
    *others, seed = options
    if seed is None and not function.endswith("_backward"):
        seed = fresh(arrays[0], others[-1])
    if checks.is_int(seed) and 0 <= int(seed) < 2**64:
        recording.set_seed(int(seed))
        seed = _CURRENT
    return body(function, arrays, (*others, seed), out)


def _from_array(call: Call, seed: Array) -> Any:
    call.check_place("seed", seed)
    if host.in_native_order(seed.dtype) != np.uint64:
        raise TypeError(f"{call.function}: a seed array must be uint64, not {seed.dtype}")
    call.require(seed.size == 1, "a seed array must have one element", seed.shape)
    if call.device is None:
        return seed.item()
    call.require(seed.data.ptr % 8 == 0, "a seed array must be aligned", hex(seed.data.ptr))
    return seed


def _checked(call: Call, seed: Any) -> Any:
    if seed is _CURRENT:
        return recording.current_seed()
    if is_device_array(seed) or type(seed) is np.ndarray:
        return _from_array(call, seed)
    if not checks.is_int(seed):
        raise TypeError(f"{call.function}: seed must be an int or a uint64 array, not {seed!r}")
    call.require(0 <= int(seed) < 2**64, "seed must be from 0 to 2^64 - 1", seed)
    return int(seed)


def draws(call: Call, seed: object, *, is_needed: bool) -> Draws | None:
    """`seed` may be the `Draws` of one chunk of a larger array."""
    if isinstance(seed, Draws):
        return seed if is_needed else None
    seed = None if seed is None else _checked(call, seed)
    if is_needed and seed is None:
        call.require("dy" not in call.arrays, "seed must be that of the forward pass", None)
        seed = fresh(next(iter(call.arrays.values())))
        call.require(seed is not None, "seed must be given during graph capture", None)
        # A replay would use the same seed again.
        recording.abandon()
    return Draws(seed) if is_needed else None
