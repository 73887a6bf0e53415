"""NumPy arrays, lists and numbers as arguments."""

from typing import Any

import numpy as np

from cupy_kernels._core.traced import Traced, refusal
from cupy_kernels._types import Array, DType

_LITERALS = (list, tuple, int, float, complex)


def is_literal(value: object) -> bool:
    """A list or a Python number, which has no dtype and no device of its own."""
    return isinstance(value, _LITERALS) and not isinstance(value, np.generic)


def in_native_order(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _holds_a_mask(items: Any) -> bool:
    kinds = set(map(type, items))
    if any(hasattr(kind, "mask") for kind in kinds):
        return True
    is_nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return is_nested and any(_holds_a_mask(i) for i in items if isinstance(i, list | tuple))


def as_array(function: str, name: str, value: object) -> Array:
    """In the machine's byte order."""
    expected = f"{function}: {name} must be a CuPy array, a NumPy array or a list"
    if type(value) is Traced:
        raise refusal(f"{function}'s {name}")
    # Converting anything else could copy from a GPU, or drop a mask, without a word.
    if not isinstance(value, (np.ndarray, np.generic, *_LITERALS)) or hasattr(value, "mask"):
        is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        hint = " (DLPack is only for arrays on a GPU)" if is_foreign else ""
        raise TypeError(f"{expected}, not {type(value).__name__}{hint}")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, np.ma.MaskError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{function}: {name} is not an array of numbers: {error}") from None
    if isinstance(value, list | tuple) and _holds_a_mask(value):
        raise TypeError(f"{expected} of numbers, but holds a MaskedArray")
    return array.astype(in_native_order(array.dtype), copy=False)
