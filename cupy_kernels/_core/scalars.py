"""Options, and a `dy` without axes, which may be numbers or 0-d arrays."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from cupy_kernels._runtime import foreign, memory
from cupy_kernels._runtime.device import device_of, is_device_array
from cupy_kernels._types import FLOAT64, Array, compute_dtype

_IMMUTABLE = frozenset({bool, int, float, complex, str, type(None)})


def snapshot(function: str, option: Any, *, copies_seeds: bool = False) -> Any:
    """A copy of an option, or of a container of them, with numbers for its 0-d arrays.

    A uint64 GPU array is a seed. Kernels read those themselves, so it stays on the GPU.
    """
    kind = type(option)
    if kind in _IMMUTABLE:
        return option
    if kind is tuple or kind is list:
        return kind([snapshot(function, item, copies_seeds=copies_seeds) for item in option])
    if isinstance(option, Mapping):
        return {k: snapshot(function, v, copies_seeds=copies_seeds) for k, v in option.items()}
    if kind is np.ndarray:
        return option.copy() if option.ndim else option.item()
    if foreign.is_foreign(option):
        with foreign.borrowed(function, [option]) as (view,):
            return snapshot(function, view, copies_seeds=True)
    if not is_device_array(option):
        return option
    if option.dtype == np.uint64:
        return memory.copy(option) if copies_seeds else option
    return option if option.ndim else memory.read_scalar(function, option)


def as_dy(function: str, dy: Any, like: Any) -> Array:
    """A number or a 0-d array, where `like` is and in the type that arithmetic on that is done in.

    A half type would turn a loss scale of 65536 into infinity. Anything else stays as it is.
    """
    is_host_scalar = isinstance(dy, Number | np.generic) or type(dy) is np.ndarray
    if not (is_host_scalar or is_device_array(dy)) or getattr(dy, "shape", ()) != ():
        return dy
    like = foreign.as_cupy(function, like)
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
