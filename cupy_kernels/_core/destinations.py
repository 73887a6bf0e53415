"""Where results and gradients go: a new array, or one of the caller's."""

from math import prod
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cupy_kernels._core import arrays, host
from cupy_kernels._core.call import Call, check_size, describe_place
from cupy_kernels._core.operator import Operator
from cupy_kernels._runtime import foreign, recording
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import Array, DType, Shape

_view = attrgetter("data.ptr", "shape", "strides", "dtype")


def check_writable(call: Call, name: str, out: Array) -> None:
    if arrays.overlaps_itself(out):
        raise ValueError(
            f"{call.function}: {name} must give each element its own memory, "
            f"but is a broadcast or overlapping view with strides {out.strides}"
        )
    if foreign.is_frozen(out) or (call.device is None and not out.flags.writeable):
        raise ValueError(f"{call.function}: {name} must be writable, but is read-only")


class Output(NamedTuple):
    """A result or a gradient. A new one has the layout of `like`; `out` is the caller's array."""

    shape: Shape
    dtype: DType
    like: Array | None
    out: Array | None

    def check(self, operator: Operator) -> None:
        call, name, out = operator.call, operator.out_name, self.out
        check_size(call.function, "the result", self.shape)
        if out is None:
            return
        if not (is_device_array(out) or isinstance(out, np.ndarray)) or hasattr(out, "mask"):
            raise TypeError(
                f"{call.function}: {name} must be {describe_place(call.device)}, "
                f"not {type(out).__name__}"
            )
        call.check_place(name, out)
        if host.in_native_order(out.dtype) != self.dtype:
            raise TypeError(
                f"{call.function}: {name} is {out.dtype}, but the result is {self.dtype}"
            )
        if out.shape != self.shape:
            raise ValueError(
                f"{call.function}: {name} has shape {out.shape}, "
                f"but the result has shape {self.shape}"
            )
        check_writable(call, name, out)

    def _is_direct(self, operator: Operator, is_alone: bool) -> bool:
        """Whether a backend may write straight into the caller's array.

        The NumPy backend may not: it writes in steps, and could fail between two of them.
        """
        call, out = operator.call, self.out
        if call.device is None or not is_aligned(out):
            return False
        in_place = operator.works_in_place and is_alone
        read = (*call.arrays.values(), *filter(is_device_array, call.scalars))
        return all(
            not arrays.may_overlap(out, array) or (in_place and _view(array) == _view(out))
            for array in read
        )

    def open(self, operator: Operator, *, is_alone: bool) -> "Target":
        call, out = operator.call, self.out
        if out is None and (notes := recording.active()):
            notes.result_bytes += prod(self.shape) * self.dtype.itemsize
        final = call.empty(self.shape, self.like, self.dtype) if out is None else out
        if (out is None or self._is_direct(operator, is_alone)) and operator.can_write(final):
            return Target(final, final)
        if operator.reads_out:
            return Target(final, arrays.copy(out))
        return Target(final, call.empty(self.shape, None, self.dtype))


class Target(NamedTuple):
    """The array to return, and the one for the backend to write: the same where possible."""

    final: Array
    staged: Array

    def close(self) -> Array:
        if self.staged is not self.final:
            arrays.assign(self.final, self.staged)
        return self.final


def open_updates(call: Call, names: list[str], outs: list[Array]) -> list[Target]:
    """Inputs that are changed in place. One that is shared or strided is changed in a copy."""
    given = dict(call.arrays)
    for name in names:
        array, others = given[name], [*outs, *(a for key, a in given.items() if key != name)]
        is_direct = call.device and array is call.values[name] and array.flags.c_contiguous
        if not is_direct or any(arrays.may_overlap(array, other) for other in others):
            call.arrays[name] = arrays.copy(array)
    return [Target(call.values[name], call[name]) for name in names]
