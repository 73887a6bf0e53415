"""The operators as differentiable functions of PyTorch tensors. `wrap` imports PyTorch."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, NamedTuple, NoReturn, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from cupy_kernels._core import checks, seeds
from cupy_kernels._core.operator import Operator
from cupy_kernels._core.vjp import Pullback, entry_of, vjp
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


class _Allocator:
    """Gives CuPy memory from PyTorch's pool, and knows which tensor owns each address."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.owners: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    def __call__(self, size: int) -> Any:
        torch, cuda = sys.modules["torch"], sys.modules["cupy"].cuda
        owner = torch.empty(size, dtype=torch.uint8, device=self.device)
        self.owners[owner.data_ptr()] = owner
        memory = cuda.UnownedMemory(owner.data_ptr(), size, owner, self.device.index)
        return cuda.MemoryPointer(memory, 0)

    def to_tensor(self, array: Array) -> Tensor:
        """On PyTorch's own storage, since `record_stream` ignores one that came through DLPack."""
        torch = sys.modules["torch"]
        dtype = getattr(torch, name_of(array.dtype))
        if array.size == 0:
            return torch.empty(array.shape, dtype=dtype, device=self.device)
        storage = self.owners[array.data.ptr].untyped_storage()
        strides = [stride // array.itemsize for stride in array.strides]
        return torch.empty(0, dtype=dtype, device=self.device).set_(
            storage, 0, array.shape, strides
        )


@contextmanager
def _working_on(device: Any) -> Iterator[Callable[[Array], Tensor]]:
    """CuPy then uses PyTorch's current stream and pool. Yields what turns results into tensors."""
    if device.type != "cuda":
        yield _from_numpy
        return
    cupy, stream = current_device().cupy, sys.modules["torch"].cuda.current_stream(device)
    with (
        cupy.cuda.Device(device.index),
        cupy.cuda.Stream.from_external(_Stream(stream.cuda_stream)),
        cupy.cuda.using_allocator(allocator := _Allocator(device)),
    ):
        yield allocator.to_tensor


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


def _from_numpy(array: Array) -> Tensor:
    torch = sys.modules["torch"]
    if name_of(array.dtype) != "bfloat16":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def _draw_seed() -> int:
    """From the CPU's generator, which needs no wait, and which checkpointing rewinds."""
    return int(sys.modules["torch"].randint(2**63 - 1, (), device="cpu"))


class _Job(NamedTuple):
    """One call. `names` are those of its tensors, and `options` its other arguments."""

    f: Callable[..., Array]
    operator: type[Operator]
    names: tuple[str, ...]
    options: dict[str, Any]
    may_need_gradients: bool


def _forward(context: Any, job: _Job, *tensors: Tensor) -> Tensor:
    function, named = job.f.__name__, dict(zip(job.names, tensors, strict=True))
    is_for_pullback = job.may_need_gradients and any(context.needs_input_grad)
    with _working_on(tensors[0].device) as to_tensor, seeds.drawn_by(_draw_seed):
        arguments = job.options | {name: _to_array(function, t) for name, t in named.items()}
        updated = [named.pop(name) for name in job.operator.updates(arguments) if name in named]
        if any(tensor.is_neg() for tensor in updated):
            raise ValueError(f"{function}: a lazily negated tensor cannot be updated in place")
        if is_for_pullback:
            y, context.pullback = vjp(job.f, **arguments)
        else:
            y = job.f(**arguments)
        result = to_tensor(y)
    for tensor in updated:
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    if is_for_pullback:
        # Saving these makes PyTorch report a change to any of them before the backward pass.
        context.save_for_backward(*named.values(), *[result] * job.operator.keeps_result(arguments))
        context.job = job
    return result


def _backward(context: Any, dy: Tensor) -> tuple[Tensor, ...]:
    job = context.job
    needs = dict(zip(job.names, context.needs_input_grad[1:], strict=True))
    wanted = [name for name in job.operator.inputs if needs.get(name)]
    found = _functions().gradients.apply(job, context.pullback, wanted, dy, *context.saved_tensors)
    # PyTorch frees what it saved unless the graph is retained, but has no public way to say which.
    autograd = sys.modules["torch"]._C._autograd
    if not getattr(autograd, "_get_current_graph_task_keep_graph", lambda: True)():
        del context.pullback
    return None, *map(dict(zip(wanted, found, strict=True)).get, job.names)


def _gradients(
    context: Any, job: _Job, pullback: Pullback, wanted: list[str], dy: Tensor, *saved: Tensor
) -> tuple[Tensor, ...]:
    """A node of its own that depends on `saved`, so that every second derivative reaches it."""
    context.function = job.f.__name__
    with _working_on(dy.device) as to_tensor:
        found = pullback(_to_array(context.function, dy), wrt=wanted)
        arrays = found if isinstance(found, tuple) else [found]
        return tuple(to_tensor(array) for array in arrays if array is not None)


def _refuse_second_derivative(context: Any, *_: Tensor) -> NoReturn:
    raise RuntimeError(f"{context.function}: cannot differentiate twice")


def _refuse_forward_mode(*_: object) -> NoReturn:
    raise NotImplementedError("cupy_kernels has no forward-mode derivatives: use backward")


class _Functions(NamedTuple):
    values: Any
    gradients: Any


@cache
def _functions() -> _Functions:
    import torch

    class CupyKernel(torch.autograd.Function):  # type: ignore[misc]
        forward = staticmethod(_forward)
        backward = staticmethod(_backward)
        jvp = staticmethod(_refuse_forward_mode)

    class CupyKernelGradients(torch.autograd.Function):  # type: ignore[misc]
        forward = staticmethod(_gradients)
        backward = staticmethod(_refuse_second_derivative)
        jvp = staticmethod(_refuse_forward_mode)

    return _Functions(CupyKernel, CupyKernelGradients)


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
    `cross_entropy` take float32. The others keep their input's type. With ``seed=None``, the seed
    comes from PyTorch's CPU generator. Second and forward-mode derivatives raise an error.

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
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    name = f.__name__

    @wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Tensor:
        options = checks.bound(name, signature, args, kwargs)
        if options.pop("out") is not None:
            raise ValueError(f"{name}: out= cannot be used with autograd")
        if not torch.is_tensor(first := options[operator.inputs[0]]):
            raise TypeError(
                f"{name}: {operator.inputs[0]} must be a tensor, not {type(first).__name__}"
            )
        if get_proxy_mode() is not None:
            raise RuntimeError(f"{name}: make_fx and torch.export would record it as a constant")
        tensors = {key: options.pop(key) for key in list(options) if torch.is_tensor(options[key])}
        for key, tensor in tensors.items():
            if key in operator.inputs:
                tensors[key] = _autocast(name, tensor)
            elif tensor.requires_grad and torch.is_grad_enabled():
                raise ValueError(f"{name}: {key} has no gradient, so it must not require one")
        # A trace may be run with gradients later.
        may_need_gradients = torch.is_grad_enabled() or torch.jit.is_tracing()
        job = _Job(f, operator, tuple(tensors), options, may_need_gradients)
        return _functions().values.apply(job, *tensors.values())

    return wrapped
