"""GPU arrays of other libraries, borrowed through DLPack for the length of a call.

DLPack makes our stream wait for the producer's. It says nothing of the other direction, in which
the producer may free or rewrite an array while our kernels still read it.
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from cupy_kernels._runtime.device import current_device, device_of, is_device_array
from cupy_kernels._types import Array

# kDLCUDA and kDLCUDAManaged.
_GPU_KINDS = (2, 13)
# DLPACK_FLAG_BITMASK_READ_ONLY and _IS_COPIED. What is written to a copy is lost.
_UNWRITABLE = 1 | 2
_VERSIONED = b"dltensor_versioned"

_capsule_is = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Its thread holds each borrowed array until the kernels are done with it.
_holder = ThreadPoolExecutor(1, "cupy_kernels_dlpack")
_frozen: ContextVar[tuple[int, ...]] = ContextVar("frozen", default=())


class _Header(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


class _Loan:
    """Stands between a producer and CuPy, which ignores the flags of what it is given."""

    def __init__(self, function: str, value: Any) -> None:
        self.owner = value
        if _is_a(value, "torch", "Tensor"):
            # PyTorch may keep a sign or a conjugate beside the data, where DLPack cannot see it.
            self.owner = value.resolve_conj().resolve_neg()
        # JAX does not mark what it exports as read-only.
        self.is_writable = self.owner is value and not _is_a(value, "jax", "Array")
        cupy = current_device().cupy
        try:
            with cupy.cuda.Device(value.__dlpack_device__()[1]):
                self.view = cupy.from_dlpack(self)
        except BufferError as error:
            raise TypeError(
                f"{function}: a {type(value).__name__} cannot be shared through DLPack: {error}"
            ) from None

    def __dlpack_device__(self) -> Any:
        return self.owner.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.owner.__dlpack__(**options)
        if _capsule_is(capsule, _VERSIONED):
            flags = _Header.from_address(_capsule_address(capsule, _VERSIONED)).flags
            self.is_writable &= not flags & _UNWRITABLE
        return capsule

    def give_back(self) -> None:
        """With the view's device current."""
        device = device_of(self.view)
        cuda = device.cupy.cuda
        ours = cuda.get_current_stream()
        if ours.is_capturing():
            return
        if not _is_a(self.owner, "torch", "Tensor"):
            done = ours.record(cuda.Event(block=True, disable_timing=True))
            _holder.submit(device.run, partial(_hold, self.view, done))
            return
        theirs = sys.modules["torch"].cuda.current_stream(self.owner.device).cuda_stream
        if theirs != ours.ptr:
            done = ours.record()
            cuda.runtime.streamWaitEvent(theirs, done.ptr)


def _is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _hold(view: Array, done: Any) -> None:
    done.synchronize()


def is_foreign(value: Any) -> bool:
    return (
        hasattr(value, "__dlpack_device__")
        and not is_device_array(value)
        and value.__dlpack_device__()[0] in _GPU_KINDS
    )


def is_frozen(view: Array) -> bool:
    """Whether this is a borrowed array that must not be written."""
    return id(view) in _frozen.get()


def has_frozen() -> bool:
    return bool(_frozen.get())


def as_cupy(function: str, value: Any) -> Any:
    """A view of a foreign array, ready on the current stream. Anything else as it is."""
    return _Loan(function, value).view if is_foreign(value) else value


@contextmanager
def borrowed(function: str, values: Sequence[Any]) -> Iterator[list[Any]]:
    """`values`, with CuPy's views in the place of the foreign arrays among them."""
    own = getattr(sys.modules.get("cupy"), "ndarray", None)
    loans = {
        i: _Loan(function, value)
        for i, value in enumerate(values)
        if type(value) is not own and is_foreign(value)
    }
    frozen = (id(loan.view) for loan in loans.values() if not loan.is_writable)
    token = _frozen.set((*_frozen.get(), *frozen))
    try:
        yield [loans[i].view if i in loans else value for i, value in enumerate(values)]
    finally:
        _frozen.reset(token)
        for loan in loans.values():
            device_of(loan.view).run(loan.give_back)
