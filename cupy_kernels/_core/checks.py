"""Checks of options, which are in Python's own types. Errors name the function and the argument."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from cupy_kernels._types import Array, Shape


def require(function: str, condition: bool, expected: str, *given: object) -> None:
    if not condition:
        raise ValueError(f"{function}: {expected}, but got {' and '.join(map(repr, given))}")


def flag(function: str, name: str, value: object) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{function}: {name} must be True or False, not {value!r}")


def choice(function: str, name: str, value: object, options: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{function}: {name} must be {' or '.join(map(repr, options))}, not {value!r}")


def number(function: str, name: str, value: object) -> float:
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{function}: {name} must be a real number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{function}: {name} must fit a float, but is {value}") from None


def as_items(value: object, count: int) -> Sequence[Any]:
    """The items of a tuple or list. Anything else stands for `count` of itself."""
    return value if isinstance(value, (tuple, list)) else (value,) * count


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
    return isinstance(value, int) and not isinstance(value, bool)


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


def axis(function: str, value: object, rank: int) -> int:
    if not is_int(value):
        raise TypeError(f"{function}: axis must be an int, not {value!r}")
    return axes(function, "axis", value, rank)[0]


def broadcasts(function: str, name: str, shape: Shape, whose: str, full: Shape) -> None:
    pairs = zip(shape[::-1], full[::-1], strict=False)
    if len(shape) > len(full) or any(size not in (1, whole) for size, whole in pairs):
        raise ValueError(
            f"{function}: {name} has shape {shape}, "
            f"which does not broadcast to {whose} shape {full}"
        )


def rank(function: str, name: str, array: Array, axes: tuple[str, ...]) -> None:
    if array.ndim != len(axes):
        raise ValueError(
            f"{function}: {name} must have {len(axes)} axes ({', '.join(axes)}), "
            f"but has shape {array.shape}"
        )
