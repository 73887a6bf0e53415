"""The two custom operators, `torch.ops.cupy_kernels.forward` and `backward`, that run all of ours.

`forward` returns the results, the new values of the inputs that it updates, and what it saved.
An empty tensor stands for anything that is absent.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from cupy_kernels._core import functions, random
from cupy_kernels._core.functions import ForwardFunction, GradientFunction, differentiable
from cupy_kernels._core.vjp import Pullback, with_pullback
from cupy_kernels._types import Array
from cupy_kernels.torch import _fake
from cupy_kernels.torch._encoding import decode
from cupy_kernels.torch._memory import to_array, working_on


def functions_of(name: str) -> tuple[ForwardFunction, GradientFunction]:
    return differentiable("wrap", functions.named(name).f)


def places_of(name: str, arguments: str, count: int) -> tuple[dict[str, int], list[str]]:
    """The index of each argument that is a tensor, and the names of those that are updated."""
    named = decode(arguments, [_Place(index) for index in range(count)])
    places = {key: value.index for key, value in named.items() if isinstance(value, _Place)}
    return places, [key for key in functions_of(name)[0].operator.updates(named) if key in places]


class _Place:
    def __init__(self, index: int) -> None:
        self.index = index


def refuse_forward_mode(tensors: Sequence[Tensor]) -> None:
    """A custom operator would silently drop their tangents."""
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError("cupy_kernels has no forward-mode derivatives: use backward")


def _run_forward(name: str, arguments: str, saves: bool, arrays: Sequence[Array]) -> list[Array]:
    function, named = functions_of(name)[0], decode(arguments, arrays)
    if saves:
        y, pullback = with_pullback(function, named)
    else:
        y, pullback = function.f(**named), None
    return [*(y if isinstance(y, tuple) else [y]), *(pullback.saved if pullback else ())]


@torch.library.custom_op("cupy_kernels::forward", mutates_args=())
def forward(
    name: str, arguments: str, tensors: list[Tensor], seed: Tensor | None, saves: bool
) -> list[Tensor]:
    # Only an operator that changes none of its inputs can have a gradient.
    places, updated = places_of(name, arguments, len(tensors))
    states = {places[key]: tensors[places[key]].clone() for key in updated}
    tensors = [states.get(index, tensor) for index, tensor in enumerate(tensors)]
    operator, device = functions_of(name)[0].operator, tensors[0].device
    with (
        # PyTorch expects every byte of an output to be defined.
        working_on(device, clears=saves and operator.saves_have_gaps) as to_tensor,
        random.drawing_from(None if seed is None else int(seed)),
    ):
        found = _run_forward(name, arguments, saves, [to_array(name, t) for t in tensors])
        outputs = [
            torch.empty(0, dtype=torch.float32, device=device) if a is None else to_tensor(a)
            for a in found
        ]
    count = len(operator.results)
    return [*outputs[:count], *states.values(), *outputs[count:]]


@forward.register_fake
def _(
    name: str, arguments: str, tensors: list[Tensor], seed: Tensor | None, saves: bool
) -> list[Tensor]:
    places, updated = places_of(name, arguments, len(tensors))
    outputs = _fake.outputs_of(_run_forward, (name, arguments, saves), tensors)
    count = len(functions_of(name)[0].operator.results)
    return [*outputs[:count], *(tensors[places[key]].clone() for key in updated), *outputs[count:]]


@torch.library.custom_op("cupy_kernels::backward", mutates_args=())
def backward(
    name: str,
    arguments: str,
    tensors: list[Tensor],
    seed: Tensor | None,
    upstream: list[Tensor],
    saved: list[Tensor],
    wanted: list[int],
) -> list[Tensor]:
    """The gradients of the tensors with the `wanted` indices."""
    (function, gradient), (places, updated) = (
        functions_of(name),
        places_of(name, arguments, len(tensors)),
    )
    wrt = [key for index in wanted for key in places if places[key] == index]
    with (
        working_on(tensors[0].device) as to_tensor,
        random.drawing_from(None if seed is None else int(seed)),
    ):
        named = decode(arguments, [to_array(name, t) for t in tensors]) | dict.fromkeys(updated)
        kept = [to_array(name, t) if t.numel() else None for t in saved]
        pullback = Pullback(
            gradient,
            [named[key] for key in function.operator.inputs],
            kept or [None] * len(function.operator.saves),
            function.options_of(named),
            named,
        )
        found = pullback.gradients([to_array(name, t) for t in upstream], wrt)
        return [to_tensor(found[key]) for key in wrt]


@backward.register_fake
def _(
    name: str,
    arguments: str,
    tensors: list[Tensor],
    seed: Tensor | None,
    upstream: list[Tensor],
    saved: list[Tensor],
    wanted: list[int],
) -> list[Tensor]:
    return [_fake.gradient_of(tensors[index]) for index in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    name, arguments, tensors, seed, _ = inputs
    places, updated = places_of(name, arguments, len(tensors))
    count = len(functions_of(name)[0].operator.results)
    # The backward pass never reads an updated input, so that may change again before it.
    skipped = [places[key] for key in updated]
    kept = [t.new_empty(0) if index in skipped else t for index, t in enumerate(tensors)]
    ctx.save_for_backward(seed, *kept, *output[count + len(updated) :])
    ctx.mark_non_differentiable(*output[count:])
    ctx.set_materialize_grads(False)
    ctx.call, ctx.count = (name, arguments), len(tensors)
    ctx.results = [(y.shape, y.dtype) for y in output[:count]]
    ctx.wanted = [index for index, tensor in enumerate(tensors) if tensor.requires_grad]


def _differentiate(ctx: Any, gradients: list[Tensor | None]) -> tuple[Any, ...]:
    seed, *saved = ctx.saved_tensors
    tensors, saved = saved[: ctx.count], saved[ctx.count :]
    upstream = [
        tensors[0].new_zeros(shape, dtype=dtype) if dy is None else dy
        for dy, (shape, dtype) in zip(gradients, ctx.results, strict=False)
    ]
    refuse_forward_mode(upstream)
    found = backward(*ctx.call, tensors, seed, upstream, saved, ctx.wanted)
    by_index = dict(zip(ctx.wanted, found, strict=True))
    return None, None, [by_index.get(index) for index in range(ctx.count)], None, None


def _remember_name(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.function = inputs[0]


def _refuse_second_derivative(ctx: Any, gradients: list[Tensor]) -> NoReturn:
    raise RuntimeError(f"{ctx.function}: cannot differentiate twice")


forward.register_autograd(_differentiate, setup_context=_save)
backward.register_autograd(_refuse_second_derivative, setup_context=_remember_name)
