"""The array arguments of one call: where they live, which dtype they share, where results go."""

from collections.abc import Callable, Mapping
from math import prod
from operator import attrgetter
from typing import TypeVar

import numpy as np

from cupy_kernels._core import host
from cupy_kernels._core.layout import overlaps_itself
from cupy_kernels._runtime import foreign, memory
from cupy_kernels._runtime.device import Device, device_of, is_device_array
from cupy_kernels._runtime.extent import allocate_in_order, is_aligned, may_overlap, result_order
from cupy_kernels._types import FLOAT32, FLOAT64, INT32, Array, DType, Shape, compute_dtype, name_of

# More than any GPU holds, and few enough for one grid to have a thread for each.
MOST_ELEMENTS = 2**37

_Result = TypeVar("_Result")
_view = attrgetter("data.ptr", "shape", "strides", "dtype")


def _describe(device: Device | None) -> str:
    return "a NumPy array" if device is None else f"a CuPy array on device {device.id}"


def _place_of(array: Array) -> Device | None:
    return device_of(array) if is_device_array(array) else None


def placeholder(shape: Shape, dtype: DType) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


class Call:
    """Array arguments that were checked to share a place and one of the named dtypes.

    `device` is None on the host. Nothing is launched until `run`, which converts integer data.
    The arrays in `may_be_wide`, and a `dy` without axes, may also be float32 beside a half type.
    Those in `indices` must be integers, and stay so. Lists take the others' place and dtype.
    """

    __slots__ = ("_indices", "_leader", "_values", "arrays", "device", "dtype", "function")

    def __init__(
        self,
        function: str,
        values: Mapping[str, object],
        dtype_names: tuple[str, ...],
        may_be_wide: tuple[str, ...] = (),
        indices: tuple[str, ...] = (),
    ) -> None:
        self.function, self._values, self._indices = function, values, indices
        self.arrays: dict[str, Array] = {
            name: value if is_device_array(value) else host.as_array(function, name, value)
            for name, value in values.items()
        }
        literals = [name for name, value in values.items() if host.is_literal(value)]
        names = [name for name in values if name not in literals]
        self._leader = (names or literals)[0]
        self.device: Device | None = _place_of(self.arrays[self._leader])
        for name in names[1:]:
            self.check_place(name, self.arrays[name])
        # A real list can take a complex one's dtype, but not the other way round.
        literals.sort(key=lambda name: self.arrays[name].dtype.kind != "c")
        self.dtype: DType = self._shared_dtype(names + literals, dtype_names, may_be_wide)
        for name in literals:
            self._adopt(name)

    def _shared_dtype(
        self, names: list[str], dtype_names: tuple[str, ...], may_be_wide: tuple[str, ...]
    ) -> DType:
        first, dtype = None, FLOAT64
        for name in names:
            array = self.arrays[name]
            if name in self._indices:
                self.arrays[name] = self._checked_indices(name, array)
            elif name_of(array.dtype) not in dtype_names:
                self._check_integer(name, array, dtype_names)
            elif first is None:
                first, dtype = name, array.dtype
            elif array.dtype != dtype:
                if host.is_literal(self._values[name]):
                    fits = dtype.kind == "c" or array.dtype.kind != "c"
                else:
                    is_free = name in may_be_wide or (name, array.ndim) == ("dy", 0)
                    fits = is_free and dtype.itemsize == 2 and array.dtype == FLOAT32
                if not fits:
                    raise TypeError(
                        f"{self.function}: {name} is {array.dtype}, but {first} is {dtype}"
                    )
        return dtype

    def _adopt(self, name: str) -> None:
        array = self.arrays[name]
        if name not in self._indices:
            with np.errstate(over="ignore"):
                array = array.astype(self.dtype, copy=False)
        if self.device is not None:
            array = memory.upload(self.function, self.device, array)
        self.arrays[name] = array

    def _check_integer(self, name: str, array: Array, dtype_names: tuple[str, ...]) -> None:
        if array.dtype.kind not in "biu":
            raise TypeError(
                f"{self.function}: {name} must be {', '.join(dtype_names)}, integer or bool, "
                f"not {array.dtype}"
            )

    def _checked_indices(self, name: str, array: Array) -> Array:
        if array.dtype.kind in "iu":
            return array
        # NumPy takes an empty list for floats.
        if array.size == 0 and isinstance(self._values[name], list | tuple):
            return array.astype(INT32)
        raise TypeError(f"{self.function}: {name} must hold integers, not {array.dtype}")

    def require(self, condition: bool, expected: str, *given: object) -> None:
        if not condition:
            got = " and ".join(map(repr, given))
            raise ValueError(f"{self.function}: {expected}, but got {got}")

    def check_size(self, name: str, shape: Shape) -> None:
        """CuPy's own count of the elements can wrap around."""
        if prod(shape) > MOST_ELEMENTS:
            raise ValueError(
                f"{self.function}: {name} has shape {shape}, "
                f"but the limit is {MOST_ELEMENTS} elements"
            )

    def check_place(self, name: str, array: Array) -> None:
        if (device := _place_of(array)) is not self.device:
            error = ValueError if device and self.device else TypeError
            raise error(
                f"{self.function}: {name} is {_describe(device)}, "
                f"but {self._leader} is {_describe(self.device)}"
            )

    def check_out(self, name: str, out: Array, shape: Shape) -> None:
        if not (is_device_array(out) or isinstance(out, np.ndarray)) or hasattr(out, "mask"):
            raise TypeError(
                f"{self.function}: {name} must be {_describe(self.device)}, "
                f"not {type(out).__name__}"
            )
        self.check_place(name, out)
        if host.in_native_order(out.dtype) != self.dtype:
            raise TypeError(
                f"{self.function}: {name} is {out.dtype}, but the result is {self.dtype}"
            )
        if out.shape != shape:
            raise ValueError(
                f"{self.function}: {name} has shape {out.shape}, but the result has shape {shape}"
            )
        self._check_writable(name, out)

    def updatable(self, name: str) -> Array:
        """An argument that the call changes in place, as the caller gave it."""
        value, array = self._values[name], self.arrays[name]
        if (value is not array and not isinstance(value, np.ndarray)) or array.dtype.kind in "biu":
            given = getattr(value, "dtype", type(value).__name__)
            raise TypeError(
                f"{self.function}: {name} is updated in place, so it must be an array of floats, "
                f"not {given}"
            )
        self._check_writable(name, value)
        return value

    def _check_writable(self, name: str, out: Array) -> None:
        if overlaps_itself(out):
            raise ValueError(
                f"{self.function}: {name} must give each element its own memory, "
                f"but is a broadcast or overlapping view with strides {out.strides}"
            )
        if foreign.is_frozen(out) or (self.device is None and not out.flags.writeable):
            raise ValueError(f"{self.function}: {name} must be writable, but is read-only")

    def run(self, work: Callable[..., _Result], *args: object) -> _Result:
        """Convert the arrays to the shared dtype and call `work`, where they live."""
        for name, array in self.arrays.items():
            self.check_size(name, array.shape)
        if self.device is not None:
            return self.device.run(lambda: self._convert_then(work, args))
        # NaN and infinity are results like any other, and the GPU does not warn of them.
        with np.errstate(all="ignore"):
            return self._convert_then(work, args)

    def _convert_then(self, work: Callable[..., _Result], args: tuple[object, ...]) -> _Result:
        for name, array in self.arrays.items():
            if self.device is not None and not is_aligned(array):
                array = self.arrays[name] = self.copy(array)
            if name in self._indices:
                wanted = INT32 if array.itemsize < INT32.itemsize else array.dtype
            else:
                wanted = self.dtype if array.dtype.kind in "biu" else array.dtype
            if wanted != array.dtype:
                self.arrays[name] = self.converted(array, wanted)
        return work(*args)

    def empty(self, shape: Shape, like: Array | None = None, dtype: DType | None = None) -> Array:
        """A dense array whose axes lie in memory in the same order as those of `like`."""
        allocate = np.empty if self.device is None else self.device.empty
        dtype = self.dtype if dtype is None else dtype
        order = None if like is None else result_order(like.shape, like.strides, like.itemsize)
        if order is None:
            return allocate(shape, dtype)
        return allocate_in_order(allocate, shape, dtype, order)

    def placeholder_for(self, name: str) -> Array | None:
        """Of an argument's gradient, if there is such an argument."""
        if (array := self.arrays.get(name)) is None:
            return None
        return placeholder(array.shape, self.dtype if array.dtype.kind in "biu" else array.dtype)

    def assign(self, dest: Array, source: Array) -> None:
        if self.device is None:
            dest[...] = source
        else:
            memory.assign(dest, source)

    def fill(self, dest: Array, value: float) -> None:
        if self.device is None:
            dest[...] = value
        else:
            memory.fill(dest, value)

    def copy(self, array: Array) -> Array:
        result = self.empty(array.shape, array, array.dtype)
        self.assign(result, array)
        return result

    def converted(self, array: Array, dtype: DType) -> Array:
        return array.astype(dtype) if self.device is None else memory.convert(array, dtype)

    def may_overlap(self, a: Array, b: Array) -> bool:
        return np.may_share_memory(a, b) if self.device is None else may_overlap(a, b)

    def overlapping(self, out: Array) -> list[str]:
        """The arguments that writing `out` may change."""
        return [name for name, array in self.arrays.items() if self.may_overlap(out, array)]

    def can_write(self, out: Array, *, in_place: bool) -> bool:
        """Whether a backend may write straight into the caller's array.

        The NumPy backend may not: it writes in steps, and could fail between two of them.
        `in_place` allows an argument to be the very same view as `out`.
        """
        if self.device is None or not is_aligned(out):
            return False
        others = [self.arrays[name] for name in self.overlapping(out)]
        return all(in_place and _view(array) == _view(out) for array in others)

    def as_pairs(self, array: Array) -> Array:
        """A complex array's memory as real numbers, in a last axis of 2. A real array as it is."""
        if array.dtype.kind != "c":
            return array
        if self.device is None:
            return array[..., None].view(compute_dtype(array.dtype))
        return memory.split_elements(array, compute_dtype(array.dtype))
