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
UINT8 = np.dtype(np.uint8)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
COMPLEX_NAMES = ("complex64", "complex128")
FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")


class Seed(int):
    """The key of a random stream. Unlike other ints it never selects a plan."""


@lru_cache(maxsize=64)
def name_of(dtype: DType) -> str:
    """Only its name identifies bfloat16, and NumPy takes microseconds to give it."""
    return dtype.name


def compute_dtype(dtype: DType) -> DType:
    """The real type that arithmetic on a float or complex type is done in."""
    return FLOAT64 if dtype.char in "dD" else FLOAT32


def wide_dtype(dtype: DType) -> DType:
    """The type that the NumPy backend computes in."""
    return np.dtype(np.complex128) if dtype.kind == "c" else FLOAT64
