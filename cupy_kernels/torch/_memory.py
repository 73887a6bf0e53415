"""Between tensors and arrays, on PyTorch's stream and in its pool."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from cupy_kernels._runtime import foreign
from cupy_kernels._runtime.device import current_device
from cupy_kernels._types import Array, name_of


class _Stream(NamedTuple):
    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


class _Allocator:
    """Gives CuPy memory from PyTorch's pool, and knows which tensor owns each address."""

    def __init__(self, device: Any, clears: bool) -> None:
        self.device, self.make = device, torch.zeros if clears else torch.empty
        self.owners: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    def __call__(self, size: int) -> Any:
        cuda = sys.modules["cupy"].cuda
        owner = self.make(size, dtype=torch.uint8, device=self.device)
        self.owners[owner.data_ptr()] = owner
        memory = cuda.UnownedMemory(owner.data_ptr(), size, owner, self.device.index)
        return cuda.MemoryPointer(memory, 0)

    def to_tensor(self, array: Array) -> Tensor:
        """On PyTorch's own storage, since `record_stream` ignores one that came through DLPack."""
        dtype = getattr(torch, name_of(array.dtype))
        if array.size == 0:
            return torch.empty(array.shape, dtype=dtype, device=self.device)
        storage = self.owners[array.data.ptr].untyped_storage()
        strides = [stride // array.itemsize for stride in array.strides]
        return torch.empty(0, dtype=dtype, device=self.device).set_(
            storage, 0, array.shape, strides
        )


@contextmanager
def working_on(device: Any, *, clears: bool = False) -> Iterator[Callable[[Array], Tensor]]:
    """CuPy then uses PyTorch's current stream and pool. Yields what turns results into tensors.

    With `clears`, new arrays start as zeros.
    """
    if device.type != "cuda":
        yield from_numpy
        return
    cupy, stream = current_device().cupy, torch.cuda.current_stream(device)
    with (
        cupy.cuda.Device(device.index),
        cupy.cuda.Stream.from_external(_Stream(stream.cuda_stream)),
        cupy.cuda.using_allocator(allocator := _Allocator(device, clears)),
    ):
        yield allocator.to_tensor


def to_array(function: str, tensor: Tensor) -> Array:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_cuda:
        return foreign.as_cupy(function, tensor)
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    import ml_dtypes

    return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def from_numpy(array: Array) -> Tensor:
    if name_of(array.dtype) != "bfloat16":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
