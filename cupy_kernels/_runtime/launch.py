"""Launching a kernel with checked arguments."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from cupy_kernels._runtime import compiler, keep_alive, recording
from cupy_kernels._runtime.compiler import Module
from cupy_kernels._runtime.packing import ValuesStruct
from cupy_kernels._runtime.signature import Parameter, Signature
from cupy_kernels._types import Array


class Loaded(NamedTuple):
    """What all the launches of one kernel instance on one device share."""

    module: Module
    signature: Signature
    struct: ValuesStruct


def _fits(array: Array, pointer: Parameter) -> bool:
    if not hasattr(array, "dtype"):
        return array is None
    return pointer.dtype is None or bool(array.dtype == pointer.dtype)


class Launch:
    """A kernel with its grid and values. `encoders` turn some of its arrays into tensor maps."""

    def __init__(
        self,
        loaded: Loaded,
        shape: tuple[int, int, int],
        values: Mapping[str, object],
        encoders: Mapping[int, Callable[[Array], object]],
    ) -> None:
        self._module, self.signature, self._struct = loaded
        self._shape, self._encoders = shape, encoders
        self._numbers = self._struct.updated(self._struct.zeros, values)
        self._packed = self._struct.pack(self._numbers)

    def _starter(self) -> Callable[[tuple[Any, ...]], None]:
        blocks, threads, shared_bytes = self._shape
        # Even a keyword shows in a small call's host time.
        keywords = {"shared_mem": shared_bytes} if shared_bytes else {}
        return partial(self._module.function(), (blocks,), (threads,), **keywords)

    def __call__(self, *arrays: Array | None, **changes: object) -> None:
        """Launch with one array, or None, for each pointer. `changes` replace bound values."""
        pointers, struct = self.signature.pointers, self._struct
        if len(arrays) != len(pointers) or not all(map(_fits, arrays, pointers)):
            given = (getattr(array, "dtype", type(array).__name__) for array in arrays)
            raise TypeError(
                f"{struct.kernel}: takes ({', '.join(p.declaration for p in pointers)}), "
                f"but got ({', '.join(map(str, given))})"
            )
        if compiler.is_deferring():
            compiler.require(self._module)
            return
        numbers = struct.updated(self._numbers, changes) if changes else self._numbers
        packed = struct.pack(numbers) if changes else self._packed
        arguments, start = [*arrays, packed], self._starter()
        for index, encode in self._encoders.items():
            arguments[index] = encode(arrays[index])
        start(tuple(arguments))
        keep_alive.note(arrays)
        if notes := recording.active():
            slots = list(map(notes.pointer, arrays))
            for index, encode in self._encoders.items():
                slots[index] = notes.step(encode, slots[index])
            notes.step(start, *slots, struct.record(notes, numbers, packed))
            for array, pointer in zip(arrays, pointers, strict=True):
                if array is not None and not pointer.declaration.startswith("const "):
                    notes.note_write(array)
