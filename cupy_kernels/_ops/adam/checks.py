"""Checks of the optimiser's arrays."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from cupy_kernels._core import arrays, host, trees
from cupy_kernels._core.call import check_same_place
from cupy_kernels._core.trees import Tree
from cupy_kernels._ops.adam.problem import Tensor, Work
from cupy_kernels._runtime import foreign
from cupy_kernels._runtime.device import is_device_array
from cupy_kernels._runtime.extent import is_aligned
from cupy_kernels._types import (
    COMPLEX_NAMES,
    FLOAT_NAMES,
    INT64,
    Array,
    DType,
    compute_dtype,
    name_of,
)

_LABELS = "params", "grads", "state['exp_avg']", "state['exp_avg_sq']"
_form = attrgetter("shape", "strides", "dtype", "data.device_id")
# The forms of recent steps' GPU arrays, with what was found. Checks take longer than a step does.
_accepted: list[tuple[object, tuple[bool, bool]]] = []
_REMEMBERED_STEPS = 8


def moment_dtype(dtype: DType) -> DType:
    return host.in_native_order(dtype) if dtype.kind == "c" else compute_dtype(dtype)


def _check_array(label: str, array: Any, first: Array) -> None:
    if not (is_device_array(array) or type(array) is np.ndarray or isinstance(array, np.memmap)):
        raise TypeError(f"{label} must be a CuPy or NumPy array, not {type(array).__name__}")
    check_same_place(label, arrays.place_of(array), "the first parameter", arrays.place_of(first))


def check_param(label: str, array: Any, first: Array) -> None:
    _check_array(label, array, first)
    if name_of(array.dtype) not in FLOAT_NAMES + COMPLEX_NAMES:
        raise TypeError(f"{label} must be an array of floats, not {array.dtype}")


def _check_writable(label: str, array: Array) -> None:
    is_read_only = isinstance(array, np.ndarray) and not array.flags.writeable
    if is_read_only or foreign.is_frozen(array) or arrays.overlaps_itself(array):
        raise ValueError(f"{label} is updated in place, but is read-only or a broadcast view")


def check_step(step: Any, first: Array) -> None:
    _check_array(label := "adam_step: state['step']", step, first)
    if step.dtype != INT64 or step.size != 1 or (is_device_array(step) and not is_aligned(step)):
        raise TypeError(f"{label} must be one int64, not {step.dtype} of shape {step.shape}")
    _check_writable(label, step)


def _check_tensor(path: str, tensor: Tensor, first: Array) -> None:
    param = tensor.param
    for field, name, array in zip(Tensor._fields, _LABELS, tensor, strict=True):
        check_param(label := f"adam_step: {name}{path}", array, first)
        if array.shape != param.shape:
            raise ValueError(
                f"{label} has shape {array.shape}, but the parameter has {param.shape}"
            )
        is_moment, needed = field.startswith("exp_avg"), moment_dtype(param.dtype)
        if moment_dtype(array.dtype) != needed or (is_moment and array.itemsize == 2):
            raise TypeError(f"{label} is {array.dtype}, but the parameter is {param.dtype}")
        if field != "grad":
            _check_writable(label, array)


def _check_distinct(tensors: Sequence[Tensor]) -> None:
    written = [array for p, _, m, v in tensors for array in (p, m, v)]
    is_on_gpu = written and is_device_array(written[0])
    addresses = set(map(attrgetter("data.ptr" if is_on_gpu else "ctypes.data"), written))
    if len(addresses) < len(written):
        raise ValueError(
            "adam_step: two of the parameters and moments share their memory: "
            "list a tied parameter once, and use it twice in the function"
        )


def checked_work(params: Tree, leaves: Sequence[Any]) -> Work:
    """`leaves` are those of the parameters, then of the gradients, and then of each moment."""
    count, first = len(leaves) // len(_LABELS), leaves[0]
    columns = (leaves[start : start + count] for start in range(0, len(leaves), count))
    given = list(map(Tensor._make, zip(*columns, strict=True)))
    is_usual = is_device_array(first) and set(map(type, leaves)) == {type(first)}
    forms = list(map(_form, leaves)) if is_usual and not foreign.has_frozen() else None
    facts = next((facts for known, facts in _accepted if forms and forms == known), None)
    if facts is None:
        check_param("adam_step: the first parameter", first, first)
        for path, tensor in zip(trees.paths(params), given, strict=True):
            if tensor.grad is not None:
                _check_tensor(path, tensor, first)
    tensors = [tensor for tensor in given if tensor.grad is not None and tensor.param.size]
    _check_distinct(tensors)
    if facts is None:
        facts = all(map(Tensor.is_dense, tensors)), any(t.param.dtype.char in "dD" for t in tensors)
        _accepted[:] = (forms, facts), *_accepted[:_REMEMBERED_STEPS]
    return Work(tensors, *facts)
