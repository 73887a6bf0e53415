"""Checks of arguments that are not arrays. Each error names the function and the argument."""

import ctypes
import inspect
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from cupy_kernels._types import FLOAT32, Array, DType, Shape, compute_dtype


def bound(
    function: str, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """All the arguments of a call by name, defaults included, in the signature's order."""
    try:
        given = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function}: {error}") from None
    given.apply_defaults()
    return given.arguments


def flag(function: str, name: str, value: object) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{function}: {name} must be True or False, not {value!r}")


def choice(function: str, name: str, value: object, options: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{function}: {name} must be {' or '.join(map(repr, options))}, not {value!r}")


def number(function: str, name: str, value: object) -> float:
    if type(value) is float:
        return value
    is_bfloat16 = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
    if isinstance(value, bool) or not (isinstance(value, Real) or is_bfloat16):
        raise TypeError(f"{function}: {name} must be a real number, not {value!r}")
    try:
        return float(value)  # type: ignore[arg-type]
    except OverflowError:
        raise ValueError(f"{function}: {name} must fit a float, but is {value}") from None


def scalar(
    function: str, name: str, value: object, dtype: DType, *, may_be_infinite: bool = False
) -> float:
    """A real number, rounded to the type that arithmetic on `dtype` is done in."""
    real = compute_dtype(dtype)
    rounded = number(function, name, value)
    if real == FLOAT32:
        rounded = ctypes.c_float(rounded).value
    if math.isnan(rounded) or (math.isinf(rounded) and not may_be_infinite):
        expected = "a number" if may_be_infinite else f"finite in {real}"
        raise ValueError(f"{function}: {name} must be {expected}, not {value!r}")
    return rounded


def complex_scalar(function: str, name: str, value: object, dtype: DType) -> complex:
    if isinstance(value, complex | np.complexfloating):
        return complex(*(scalar(function, name, part, dtype) for part in (value.real, value.imag)))
    try:
        return complex(scalar(function, name, value, dtype))
    except TypeError:
        raise TypeError(f"{function}: {name} must be a number, not {value!r}") from None


def as_items(value: object, count: int) -> Sequence[Any]:
    """The items of a tuple, list or NumPy array. Anything else stands for `count` of itself."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return items if isinstance(items, tuple | list) else (items,) * count


def sizes(function: str, name: str, value: object, count: int) -> Shape:
    """One positive int for each of `count` axes, from an int or a sequence of them."""
    items = as_items(value, count)
    if not all(map(is_int, items)):
        raise TypeError(f"{function}: {name} must be an int or {count} ints, not {value!r}")
    if len(items) != count or min(items) < 1:
        raise ValueError(
            f"{function}: {name} must be a positive int or {count} of them, not {value!r}"
        )
    return tuple(map(int, items))


def is_int(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def axes(function: str, name: str, value: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes in ascending order, from an int, a sequence of them, or None for all."""
    if value is None:
        return tuple(range(rank))
    items = as_items(value, 1)
    if not all(map(is_int, items)):
        raise TypeError(f"{function}: {name} must be an int, several ints or None, not {value!r}")
    for item in items:
        if not -rank <= item < rank:
            # NumPy's own type for this is both a ValueError and an IndexError.
            raise np.exceptions.AxisError(
                f"{function}: {name} {item} is out of range for an array with {rank} axes"
            )
    distinct = {int(item) % rank for item in items}
    if len(distinct) < len(items):
        raise ValueError(f"{function}: {name} must name each axis once, but is {value!r}")
    return tuple(sorted(distinct))


def one_of_x_and_y(function: str, x: Array | None, y: Array | None) -> None:
    if (x is None) == (y is None):
        raise TypeError(f"{function}: takes x or y=, but got {'neither' if x is None else 'both'}")


def rank(function: str, name: str, array: Array, axes: tuple[str, ...]) -> None:
    if array.ndim != len(axes):
        raise ValueError(
            f"{function}: {name} must have {len(axes)} axes ({', '.join(axes)}), "
            f"but has shape {array.shape}"
        )
