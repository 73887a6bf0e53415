"""The element types, and the names that annotations use."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

# A cupy.ndarray or a numpy.ndarray. CuPy is optional and untyped, so it cannot be named here.
Array: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")


@lru_cache(maxsize=64)
def is_float(dtype: DType) -> bool:
    """Whether this is one of the four float types. Only its name identifies bfloat16."""
    return dtype.name in FLOAT_NAMES and dtype.isnative


def compute_dtype(dtype: DType) -> DType:
    """The type that arithmetic on a float type is done in."""
    return FLOAT64 if dtype.itemsize == 8 else FLOAT32
