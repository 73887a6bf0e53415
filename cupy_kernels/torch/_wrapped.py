"""What `wrap` returns."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cupy_kernels._core.functions import ForwardFunction
from cupy_kernels._core.operator import Arguments, Autocast
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._types import Array
from cupy_kernels.torch import _library
from cupy_kernels.torch._encoding import as_tensor, encode


class _SeedProbe(ScalarChecks):
    """Finds out whether a call needs a seed, without reading any tensor. The call itself checks."""

    needs_seed = False

    def require(self, condition: bool, expected: str, *given: object) -> None:
        pass

    def real(self, name: str, value: Any, *, may_be_infinite: bool = False) -> float:
        # A probability of 0 draws nothing.
        return 0.0 if type(value) in (int, float) and not value else 0.5

    real_or_array = complex_number = real

    def draws(self, seed: Any, *, is_needed: bool) -> tuple[None, int]:
        self.needs_seed |= is_needed and seed is None
        return None, 0


def _seed_for(function: ForwardFunction, arguments: Arguments) -> Tensor | None:
    """From the CPU's generator, which needs no wait, and which checkpointing rewinds."""
    if function.operator.scalars:
        function.operator.check_scalars(probe := _SeedProbe((), function.route.facts), arguments)
        if probe.needs_seed:
            return torch.randint(2**63 - 1, (), device="cpu")
    return None


def _autocast(rule: Autocast, tensor: Tensor) -> Tensor:
    kind = tensor.device.type
    is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if rule is Autocast.KEEP or not (is_eligible and torch.is_autocast_enabled(kind)):
        return tensor
    return tensor.to(torch.float32 if rule is Autocast.FLOAT32 else torch.get_autocast_dtype(kind))


@torch.compiler.allow_in_graph
def _apply(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo takes this whole, and AOTAutograd then traces it down to the custom operators."""
    function = _library.functions_of(name)[0]
    operator, given = function.operator, function.bind(args, kwargs)
    if function.writes_in_place(given):
        raise ValueError(f"{name}: {operator.out_name}= cannot be used with autograd")
    first = next(iter(operator.inputs))
    if not isinstance(given[first], Tensor):
        raise TypeError(f"{name}: {first} must be a tensor, not {type(given[first]).__name__}")
    # The inputs go first, so the first tensor says where the call runs.
    arguments = {key: as_tensor(given[key]) for key in operator.inputs} | {
        key: value for key, value in given.items() if key not in operator.inputs
    }
    for key, value in arguments.items():
        if not isinstance(value, Tensor):
            continue
        if value.device.type not in ("cpu", "cuda"):
            raise TypeError(f"{name}: tensors must be on the CPU or on CUDA, not {value.device}")
        if key in operator.inputs:
            arguments[key] = _autocast(operator.autocast, value)

    text, tensors = encode(name, arguments)
    _library.refuse_forward_mode(tensors)
    places, updated = _library.places_of(name, text, len(tensors))
    saves = False
    for index, tensor in enumerate(tensors if torch.is_grad_enabled() else ()):
        if tensor.requires_grad:
            key = next((key for key in places if places[key] == index), "an option's tensor")
            if key not in operator.inputs or not operator.inputs[key].has_gradient:
                raise ValueError(f"{name}: {key} has no gradient, so it must not require one")
            saves = True
    outputs = _library.forward(name, text, tensors, _seed_for(function, arguments), saves)
    for key, new in zip(updated, outputs[len(operator.results) :], strict=False):
        arguments[key].detach().copy_(new)
    return function.returned(outputs)


class Wrapped:
    """An operator as a function of tensors."""

    def __init__(self, f: Callable[..., Array]) -> None:
        self.__wrapped__, self.__name__, self.__doc__ = f, f.__name__, f.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _apply(self.__name__, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Wrapped, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"cupy_kernels.torch.wrap({self.__name__})"
