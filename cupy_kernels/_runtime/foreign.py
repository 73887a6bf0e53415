"""GPU arrays of other libraries, borrowed through DLPack for the length of a call.

DLPack makes our stream wait for the producer's. It says nothing of the other direction, in which
the producer may free or rewrite an array while our kernels still read it.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from cupy_kernels._runtime.device import current_device, device_of, is_device_array
from cupy_kernels._types import Array

# kDLCUDA and kDLCUDAManaged.
_GPU_KINDS = (2, 13)

# Arrays that kernels may still be using, each with the event that ends that.
_in_use: list[tuple[Any, Array]] = []
_in_use_lock = threading.Lock()
_frozen: ContextVar[tuple[int, ...]] = ContextVar("frozen", default=())


def is_foreign(value: Any) -> bool:
    return (
        hasattr(value, "__dlpack_device__")
        and not is_device_array(value)
        and value.__dlpack_device__()[0] in _GPU_KINDS
    )


def _is_immutable(value: object) -> bool:
    """JAX does not mark what it exports as read-only."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_frozen(view: Array) -> bool:
    """Whether this is a borrowed array that must not be written."""
    return id(view) in _frozen.get()


def as_cupy(function: str, value: Any) -> Any:
    """A view of a foreign array, ready on the current stream. Anything else as it is."""
    if not is_foreign(value):
        return value
    cupy = current_device().cupy
    try:
        with cupy.cuda.Device(value.__dlpack_device__()[1]):
            return cupy.from_dlpack(value)
    except BufferError as error:
        raise TypeError(
            f"{function}: a {type(value).__name__} cannot be shared through DLPack: {error}"
        ) from None


def _give_back(value: Any, view: Array) -> None:
    """With the view's device current."""
    cuda, torch = device_of(view).cupy.cuda, sys.modules.get("torch")
    ours = cuda.get_current_stream()
    if ours.is_capturing():
        return
    if torch is not None and isinstance(value, torch.Tensor):
        if (theirs := torch.cuda.current_stream(value.device).cuda_stream) != ours.ptr:
            done = ours.record()
            cuda.runtime.streamWaitEvent(theirs, done.ptr)
        return
    with _in_use_lock:
        _in_use[:] = [item for item in _in_use if not item[0].done]
        _in_use.append((ours.record(), view))


@contextmanager
def borrowed(function: str, values: Sequence[Any]) -> Iterator[list[Any]]:
    """`values`, with CuPy's views in the place of the foreign arrays among them."""
    views = [as_cupy(function, value) for value in values]
    pairs = [(value, view) for value, view in zip(values, views, strict=True) if view is not value]
    token = _frozen.set(tuple(id(view) for value, view in pairs if _is_immutable(value)))
    try:
        yield views
    finally:
        _frozen.reset(token)
        for value, view in pairs:
            device_of(view).run(partial(_give_back, value, view))
