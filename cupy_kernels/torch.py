"""The operators as differentiable functions of PyTorch tensors. `wrap` imports PyTorch."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupy_kernels._ops import checks
from cupy_kernels._ops.operator import Operator
from cupy_kernels._ops.vjp import entry_of, vjp
from cupy_kernels._runtime import foreign
from cupy_kernels._runtime.device import current_device
from cupy_kernels._types import Array, name_of

__all__ = ["wrap"]

Tensor: TypeAlias = Any

# Under autocast, as for PyTorch's own functions of these kinds.
_IN_LOW_PRECISION = ("conv", "conv_transpose", "psa", "rank_attention")
_IN_FLOAT32 = ("cross_entropy", "log_softmax", "softmax")


class _Stream(NamedTuple):
    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


def _allocate(cupy: Any, device: Any, size: int) -> Any:
    torch = sys.modules["torch"]
    owner = torch.empty(size, dtype=torch.uint8, device=device)
    memory = cupy.cuda.UnownedMemory(owner.data_ptr(), size, owner, device.index)
    return cupy.cuda.MemoryPointer(memory, 0)


@contextmanager
def _working_on(device: Any) -> Iterator[None]:
    """CuPy then uses PyTorch's current stream, and its memory pool rather than a second one."""
    if device.type != "cuda":
        yield
        return
    cupy, stream = current_device().cupy, sys.modules["torch"].cuda.current_stream(device)
    with (
        cupy.cuda.Device(device.index),
        cupy.cuda.Stream.from_external(_Stream(stream.cuda_stream)),
        cupy.cuda.using_allocator(partial(_allocate, cupy, device)),
    ):
        yield


def _to_array(function: str, tensor: Tensor) -> Array:
    torch, tensor = sys.modules["torch"], tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_cuda:
        return foreign.as_cupy(function, tensor)
    if not tensor.is_cpu:
        raise TypeError(f"{function}: tensors must be on the CPU or on CUDA, not {tensor.device}")
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    import ml_dtypes

    return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def _to_tensor(array: Array) -> Tensor:
    torch = sys.modules["torch"]
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if name_of(array.dtype) != "bfloat16":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


class _Job(NamedTuple):
    """One call. `names` are those of its tensors, and `options` its other arguments."""

    f: Callable[..., Array]
    operator: type[Operator]
    names: tuple[str, ...]
    options: dict[str, Any]

    def arguments(self, tensors: tuple[Tensor, ...]) -> dict[str, Any]:
        arrays = (_to_array(self.f.__name__, tensor) for tensor in tensors)
        return self.options | dict(zip(self.names, arrays, strict=True))


def _forward(context: Any, job: _Job, *tensors: Tensor) -> Tensor:
    with _working_on(tensors[0].device):
        y, context.pullback = vjp(job.f, **job.arguments(tensors))
        result = _to_tensor(y)
    # Saving these makes PyTorch report a change to any of them before the backward pass.
    named = zip(job.names, tensors, strict=True)
    read = [tensor for name, tensor in named if name not in job.operator.updates]
    context.save_for_backward(*read, *[result] * job.operator.keeps_result(job.options))
    context.job = job
    return result


def _backward(context: Any, dy: Tensor) -> tuple[Tensor, ...]:
    job, device = context.job, context.saved_tensors[0].device
    needs = dict(zip(job.names, context.needs_input_grad[1:], strict=True))
    wanted = [name for name in job.operator.inputs if needs.get(name)]
    with _working_on(device):
        found = context.pullback(_to_array(job.f.__name__, dy), wrt=wanted)
        arrays = [a for a in found if a is not None] if isinstance(found, tuple) else [found]
        gradients = dict(zip(wanted, map(_to_tensor, arrays), strict=True))
    # PyTorch frees what it saved unless the graph is retained, but has no public way to say which.
    autograd = sys.modules["torch"]._C._autograd
    if not getattr(autograd, "_get_current_graph_task_keep_graph", lambda: True)():
        del context.pullback
    return None, *map(gradients.get, job.names)


@cache
def _autograd_function() -> Any:
    import torch

    class CupyKernel(torch.autograd.Function):  # type: ignore[misc]
        forward = staticmethod(_forward)
        backward = staticmethod(torch.autograd.function.once_differentiable(_backward))

    return CupyKernel


def _autocast(function: str, tensor: Tensor) -> Tensor:
    torch, kind = sys.modules["torch"], tensor.device.type
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if not (is_eligible and kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)):
        return tensor
    if function in _IN_LOW_PRECISION:
        return tensor.to(torch.get_autocast_dtype(kind))
    return tensor.float() if function in _IN_FLOAT32 else tensor


def wrap(f: Callable[..., Array]) -> Callable[..., Tensor]:
    """Turn an operator into a function of PyTorch tensors, which autograd can differentiate once.

    Parameters
    ----------
    f : callable
        A function of this package that has a ``_backward``.

    Returns
    -------
    function : callable
        It takes the arguments of `f`, except ``out=``. CUDA tensors are not copied, and the work
        goes to PyTorch's current stream and allocator. CPU tensors run on the NumPy backend.

    Notes
    -----
    Under autocast, convolution, `psa` and `rank_attention` take the autocast type, and softmax and
    `cross_entropy` take float32. The others keep their input's type.

    Examples
    --------
    >>> import torch, cupy_kernels as ck  # doctest: +SKIP
    >>> x = torch.tensor([-1.0, 2.0], requires_grad=True)  # doctest: +SKIP
    >>> ck.torch.wrap(ck.trelu)(x).sum().backward()  # doctest: +SKIP
    >>> x.grad  # doctest: +SKIP
    tensor([0., 1.])
    """
    operator, signature, _ = entry_of("wrap", f)
    import torch

    name, autograd_function = f.__name__, _autograd_function()

    @wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Tensor:
        options = checks.bound(name, signature, args, kwargs)
        if options.pop("out") is not None:
            raise ValueError(f"{name}: out= cannot be used with autograd")
        if not torch.is_tensor(first := options[operator.inputs[0]]):
            raise TypeError(
                f"{name}: {operator.inputs[0]} must be a tensor, not {type(first).__name__}"
            )
        names = tuple(key for key, value in options.items() if torch.is_tensor(value))
        tensors = tuple(_autocast(name, options.pop(key)) for key in names)
        job = _Job(f, operator, names, options)
        pairs = zip(names, tensors, strict=True)
        if torch.is_grad_enabled() and any(
            t.requires_grad and n in operator.inputs for n, t in pairs
        ):
            return autograd_function.apply(job, *tensors)
        with _working_on(first.device):
            return _to_tensor(f(**job.arguments(tensors)))

    return wrapped
