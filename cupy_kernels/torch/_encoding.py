"""A call in the form that a custom operator's schema takes: one JSON string, and its tensors."""

import json
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cupy_kernels.torch._memory import from_numpy


def as_tensor(value: Any) -> Any:
    """Any other library's array as a tensor, on the same memory where PyTorch allows that."""
    if type(value) is np.ndarray:
        is_plain = (
            value.flags.writeable and value.dtype.isnative and min(value.strides, default=0) >= 0
        )
        return from_numpy(value if is_plain else value.astype(value.dtype.newbyteorder("=")))
    is_array = hasattr(value, "__dlpack__") and not isinstance(value, Tensor | np.ndarray)
    return torch.from_dlpack(value) if is_array else value


def encode(function: str, arguments: Mapping[str, Any]) -> tuple[str, list[Tensor]]:
    tensors: list[Tensor] = []

    def spell(value: Any) -> Any:
        if isinstance(value := as_tensor(value), Tensor):
            tensors.append(value)
            return {"$tensor": len(tensors) - 1}
        if isinstance(value, complex):
            return {"$complex": [value.real, value.imag]}
        if isinstance(value, np.generic):
            return value.item()
        # torch.compile then specialises on the value.
        if isinstance(value, torch.SymInt | torch.SymFloat | Real):
            return int(value) if isinstance(value, torch.SymInt) else float(value)
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        if isinstance(value, torch.dtype):
            return str(value).removeprefix("torch.")
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"{function}: takes no {type(value).__name__}")

    return json.dumps(arguments, default=spell), tensors


def decode(text: str, arrays: Sequence[Any]) -> dict[str, Any]:
    """With `arrays` in the tensors' places."""

    def read(item: dict[str, Any]) -> Any:
        if "$tensor" in item:
            return arrays[item["$tensor"]]
        return complex(*item["$complex"]) if "$complex" in item else item

    arguments: dict[str, Any] = json.loads(text, object_hook=read)
    return arguments
