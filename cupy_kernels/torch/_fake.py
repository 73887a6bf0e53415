"""The shapes and strides of an operator's outputs, for the fake tensors that tracing works with.

Those of the saved arrays depend on the backend's plan, so the call is run once on constant arrays.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cupy_kernels._core import random
from cupy_kernels._runtime import extent
from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.private_pool import PrivatePool
from cupy_kernels._types import Array, Shape, name_of


class _Form(NamedTuple):
    """Strides count elements."""

    shape: Shape
    strides: Shape
    dtype: str
    device: Any

    @classmethod
    def of(cls, tensor: Tensor) -> "_Form":
        """A symbolic size becomes a constant here, which torch.compile then guards."""
        shape, strides = (tuple(map(int, sizes)) for sizes in (tensor.shape, tensor.stride()))
        return cls(shape, strides, str(tensor.dtype).removeprefix("torch."), tensor.device)

    def constant_array(self) -> Array:
        """Floats are 1 and integers 0, which every operator takes."""
        if self.dtype == "bfloat16":
            import ml_dtypes  # noqa: F401
        dtype, xp = np.dtype(self.dtype), np if self.device.type == "cpu" else current_device().cupy
        span = 1 + sum(max(n - 1, 0) * step for n, step in zip(*self[:2], strict=True))
        memory, strides = (
            xp.full(span, dtype.kind not in "iu", dtype),
            [s * dtype.itemsize for s in self.strides],
        )
        return xp.ndarray(self.shape, dtype, memory.data, strides=strides)

    def empty_tensor(self) -> Tensor:
        dtype = getattr(torch, self.dtype)
        if 0 in self.shape:
            return torch.empty(self.shape, dtype=dtype, device=self.device)
        return torch.empty_strided(self.shape, self.strides, dtype=dtype, device=self.device)


@lru_cache(maxsize=256)
def _forms(work: Callable[..., Any], settings: Any, inputs: tuple[_Form, ...]) -> list[_Form]:
    device = inputs[0].device
    with ExitStack() as stack:
        stack.enter_context(random.drawing_from(0))
        if device.type == "cuda":
            cuda = current_device().cupy.cuda
            stack.enter_context(cuda.Device(device.index))
            # CuPy's default pool would keep this memory from PyTorch.
            pool = stack.enter_context(closing(PrivatePool(current_device())))
            stack.enter_context(cuda.using_allocator(pool.malloc))
        return [
            _Form((0,), (1,), "float32", device)
            if a is None
            else _Form(a.shape, tuple(s // a.itemsize for s in a.strides), name_of(a.dtype), device)
            for a in work(*settings, [form.constant_array() for form in inputs])
        ]


def outputs_of(work: Callable[..., Any], settings: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Of `work(*settings, arrays)`, which returns a list of arrays and Nones."""
    return [form.empty_tensor() for form in _forms(work, settings, tuple(map(_Form.of, tensors)))]


def gradient_of(tensor: Tensor) -> Tensor:
    """A gradient is dense, and its axes lie in memory as its input's do."""
    form = _Form.of(tensor)
    order = extent.result_order(form.shape, form.strides, 1) or range(len(form.shape))
    strides, step = [0] * len(form.shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * form.shape[axis]
    return form._replace(strides=tuple(strides)).empty_tensor()
