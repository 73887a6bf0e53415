"""The array arguments of one call: where they live, and which dtype they share."""

from collections.abc import Mapping
from math import prod
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from cupy_kernels._core import arrays, checks, host
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import Device, device_of, is_device_array
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import FLOAT32, FLOAT64, INT32, Array, DType, Shape, compute_dtype, name_of

# More than any GPU holds, and few enough for one grid to have a thread for each.
MOST_ELEMENTS = 2**37


class Input(NamedTuple):
    """An array argument.

    It `may_be_float32` beside a half type, and `may_be_real` beside a complex one. Integers or a
    list that `is_positions` become the real type that arithmetic is done in. One that
    `has_own_dtype` is never converted, and leaves the call's dtype to the others or the operator.
    """

    has_gradient: bool = True
    is_optional: bool = False
    is_indices: bool = False
    may_be_float32: bool = False
    may_be_real: bool = False
    is_positions: bool = False
    has_own_dtype: bool = False


INDICES = Input(has_gradient=False, is_indices=True)
UPSTREAM = Input(has_gradient=False)
# The gradient of a loss, which may be wider than the logits.
WIDE_UPSTREAM = Input(has_gradient=False, may_be_float32=True)
# Indices, unless they are floats.
LABELS = Input(has_gradient=False, is_indices=True, may_be_float32=True)


def describe_place(device: Device | None) -> str:
    return "a NumPy array" if device is None else f"a CuPy array on device {device.id}"


def check_same_place(label: str, place: Device | None, other: str, usual: Device | None) -> None:
    if place is not usual:
        raise (ValueError if place and usual else TypeError)(
            f"{label} is {describe_place(place)}, but {other} is {describe_place(usual)}"
        )


def check_size(function: str, name: str, shape: Shape) -> None:
    """CuPy's own count of the elements can wrap around, and an empty array can have a huge axis."""
    if prod(shape) > MOST_ELEMENTS or prod(filter(None, shape)) >= 2**59:
        raise ValueError(
            f"{function}: {name} has shape {shape}, but the limit is {MOST_ELEMENTS} elements"
        )


def as_upstream(function: str, dy: Any, like: Any) -> Array:
    """A number or a 0-d array, where `like` is and in the type that arithmetic on that is done in.

    A half type would turn a loss scale of 65536 into infinity. Anything else stays as it is.
    """
    is_host_scalar = isinstance(dy, Number | np.generic) or type(dy) is np.ndarray
    if not (is_host_scalar or is_device_array(dy)) or getattr(dy, "shape", ()) != ():
        return dy
    if not (is_device_array(like) or isinstance(like, np.ndarray | np.generic)):
        return dy
    array, kind = np.asarray(dy) if is_host_scalar else dy, like.dtype.kind
    if array.dtype.kind not in ("biufVc" if kind == "c" else "biufV"):
        return dy
    dtype = FLOAT64 if kind in "biu" else compute_dtype(like.dtype)
    dtype = np.result_type(dtype, 1j) if kind == "c" else dtype
    if not is_host_scalar:
        return dy if dy.dtype in (like.dtype, dtype) else memory.convert(dy, dtype)
    array = array.astype(dtype)
    return memory.upload(function, device_of(like), array) if is_device_array(like) else array


class Call:
    """Arrays that were checked to share a place and one of the named dtypes.

    `device` is None on the host. Lists take the others' place and dtype, and so do integer arrays
    in `convert`. `call[name]` is None for an optional input that is absent.
    """

    scalars: tuple[Any, ...] = ()
    saved: Mapping[str, Array | None] = {}
    # Whether this is either half of a `vjp`.
    is_pullback = False
    # Whether it is a step of a differentiated function, whose arrays nothing can change.
    is_traced = False
    # Another term of the first input's gradient. The route adds it, unless the operator takes it.
    addend: Array | None = None
    # Whether a gradient was given the result in the place of the first input.
    is_at_output = False

    def __init__(
        self,
        function: str,
        values: Mapping[str, Any],
        inputs: Mapping[str, Input],
        dtype_names: tuple[str, ...],
    ) -> None:
        self.function, self.values = function, values
        self.arrays: dict[str, Array] = {}
        names: list[str] = []
        literals: list[str] = []
        for name, value in values.items():
            if is_device_array(value):
                self.arrays[name] = value
                names.append(name)
            else:
                self.arrays[name] = host.as_array(function, name, value)
                (literals if host.is_literal(value) else names).append(name)
        self._inputs = inputs = {n: self._resolved(n, kind) for n, kind in inputs.items()}
        self._leader = (names or literals)[0]
        self.device: Device | None = arrays.place_of(self.arrays[self._leader])
        for name in names[1:]:
            self.check_place(name, self.arrays[name])
        # A real list can take a complex one's dtype, but not the other way round.
        literals.sort(key=lambda name: self.arrays[name].dtype.kind != "c")
        # The arrays that may differ from the shared dtype come last, so that they never set it.
        reals = self._reals_beside_complex(names)
        singles = [n for n in names if inputs[n].may_be_float32 and self[n].dtype == FLOAT32]
        names.sort(key=(reals or singles).__contains__)
        self.dtype: DType = self._shared_dtype(names + literals, dtype_names, reals)
        for name in literals:
            self._adopt(name)

    def __getitem__(self, name: str) -> Array:
        return self.arrays.get(name)

    def _resolved(self, name: str, declared: Input) -> Input:
        if declared is LABELS and (array := self[name]).dtype.kind in "fV":
            # NumPy takes an empty list for floats.
            return declared._replace(is_indices=not array.size and array.ndim == 1)
        return declared

    def matrix_operand(self, name: str) -> Array:
        """Beside half data, float32 is rounded: here for NumPy, and on a GPU while it is packed."""
        is_rounded = self.device is None and self.dtype.itemsize == 2
        return self[name].astype(self.dtype, copy=False) if is_rounded else self[name]

    def kept(self, result: Array) -> Array:
        """For a pullback to save. The caller of `vjp` is free to change the result itself."""
        return result if self.is_traced else arrays.copy(result)

    def take_addend(self) -> Array | None:
        addend, self.addend = self.addend, None
        return addend

    def give_result_for(self, name: str) -> None:
        """The first array is the result, which a gradient takes in the place of this input."""
        result = next(iter(self.arrays))
        self.arrays[name] = self.arrays.pop(result)
        self._inputs = {**self._inputs, name: self._inputs[result]}
        self.is_at_output = True

    def keep_integers(self) -> None:
        """For an operator that only moves its first input's elements, unless this is a gradient."""
        (name, array), *others = self.arrays.items()
        if all(self._inputs[other].is_indices for other, _ in others):
            is_literal = host.is_literal(self.values[name])
            array = np.asarray(self.values[name]) if is_literal else array
            if array.dtype.kind in "biu":
                if is_literal and self.device is not None:
                    array = memory.upload(self.function, self.device, array)
                self.arrays[name], self.dtype = array, array.dtype

    def _reals_beside_complex(self, names: list[str]) -> list[str]:
        """The gradient of a result cannot be what makes that result complex."""
        leaders = (a for name, a in self.arrays.items() if self._inputs[name] is not UPSTREAM)
        if not any(array.dtype.kind == "c" for array in leaders):
            return []
        return [n for n in names if self._inputs[n].may_be_real and self[n].dtype.char in "fd"]

    def _shared_dtype(
        self, names: list[str], dtype_names: tuple[str, ...], reals: list[str]
    ) -> DType:
        first, dtype = None, FLOAT64
        for name in names:
            array, declared = self.arrays[name], self._inputs[name]
            if declared.is_indices:
                self.arrays[name] = self._checked_indices(name, array)
            elif name_of(array.dtype) not in dtype_names:
                self._check_integer(name, array, dtype_names)
            elif declared.has_own_dtype:
                continue
            elif first is None:
                first, dtype = name, array.dtype
            elif array.dtype != dtype:
                if host.is_literal(self.values[name]):
                    if first in reals and array.dtype.kind == "c":
                        dtype = np.result_type(dtype, 1j)
                    fits = dtype.kind == "c" or array.dtype.kind != "c"
                elif name in reals:
                    fits = array.dtype == compute_dtype(dtype) and dtype.kind == "c"
                else:
                    is_free = declared.may_be_float32 or (declared is UPSTREAM and not array.ndim)
                    fits = is_free and dtype.itemsize == 2 and array.dtype == FLOAT32
                if not fits:
                    raise TypeError(
                        f"{self.function}: {name} is {array.dtype}, but {first} is {dtype}"
                    )
        return dtype

    def _adopted_dtype(self, name: str) -> DType:
        """What a list or an integer array becomes, or the gradient of one that stays as it is."""
        declared = self._inputs[name]
        is_real = declared.is_positions or (declared.has_own_dtype and self.dtype.kind == "c")
        return compute_dtype(self.dtype) if is_real else self.dtype

    def _adopt(self, name: str) -> None:
        array, declared = self.arrays[name], self._inputs[name]
        is_kept = declared.is_positions and array.dtype.kind == "c"
        if not (declared.is_indices or declared.has_own_dtype or is_kept):
            with np.errstate(over="ignore"):
                array = array.astype(self._adopted_dtype(name), copy=False)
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
        if array.size == 0 and isinstance(self.values[name], list | tuple):
            return array.astype(INT32)
        raise TypeError(f"{self.function}: {name} must hold integers, not {array.dtype}")

    def require(self, condition: bool, expected: str, *given: object) -> None:
        checks.require(self.function, condition, expected, *given)

    def check_place(self, name: str, array: Array) -> None:
        check_same_place(
            f"{self.function}: {name}", arrays.place_of(array), self._leader, self.device
        )

    def dtype_of(self, name: str) -> DType:
        """That of an input's gradient, and of the input itself once it is converted."""
        dtype: DType = self.arrays[name].dtype
        if self._inputs[name].is_indices:
            return INT32 if dtype.itemsize < INT32.itemsize else dtype
        return self._adopted_dtype(name) if dtype.kind in "biu" else dtype

    def convert(self) -> None:
        """Make the arrays what the backends take. The device must be current."""
        for name, array in self.arrays.items():
            if self.device is not None and not is_aligned(array):
                array = self.arrays[name] = arrays.copy(array)
            dtype = self.dtype_of(name)
            if dtype != array.dtype and not self._inputs[name].has_own_dtype:
                self.arrays[name] = arrays.converted(array, dtype)

    def empty(self, shape: Shape, like: Array | None = None, dtype: DType | None = None) -> Array:
        return arrays.empty(self.device, shape, self.dtype if dtype is None else dtype, like)
