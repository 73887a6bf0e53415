"""Turning an activation's name and arguments into a validated `Activation`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._core import checks, seeds
from cupy_kernels._core.call import Call
from cupy_kernels._types import compute_dtype

# Takes the call, then the activation's parameters in the order of its signature.
Resolver: TypeAlias = Callable[..., Activation]
# The `activation=` of another operator.
Fused: TypeAlias = str | tuple[str, Mapping[str, object]] | None


class Mode(NamedTuple):
    defaults: dict[str, object]
    resolve: Resolver


def real(call: Call, name: str, value: object, *, may_be_infinite: bool = False) -> float:
    return checks.scalar(call.function, name, value, call.dtype, may_be_infinite=may_be_infinite)


def rrelu(call: Call, lower: object, upper: object, training: object, seed: object) -> Activation:
    low, high = real(call, "lower", lower), real(call, "upper", upper)
    call.require(low <= high, "lower must not be above upper", lower, upper)
    real(call, "upper - lower", high - low)
    if random := seeds.draws(
        call, seed, is_needed=checks.flag(call.function, "training", training)
    ):
        return Activation("leaky_relu", low, high, random)
    return Activation("leaky_relu", real(call, "the midpoint", low / 2 + high / 2))


def hardtanh(call: Call, min_val: object, max_val: object) -> Activation:
    low = real(call, "min_val", min_val, may_be_infinite=True)
    high = real(call, "max_val", max_val, may_be_infinite=True)
    call.require(low <= high, "min_val must not be above max_val", min_val, max_val)
    return Activation("hardtanh", low, high)


def clipped_relu(call: Call, ceiling: object = 6) -> Activation:
    high = real(call, "ceiling", ceiling, may_be_infinite=True)
    call.require(high >= 0, "ceiling must not be negative", ceiling)
    return Activation("hardtanh", 0.0, high)


def softshrink(call: Call, lambd: object) -> Activation:
    size = real(call, "lambd", lambd)
    call.require(size >= 0, "lambd must not be negative", lambd)
    return Activation("softshrink", size)


def selu(call: Call, alpha: object, scale: object = 1) -> Activation:
    activation = Activation("selu", real(call, "alpha", alpha), real(call, "scale", scale))
    real(call, "alpha * scale", activation.first * activation.second)
    call.require(activation.second != 0, "scale must not be 0", scale)
    if "y" in call.arrays:
        # Otherwise the sign of y does not tell the two branches apart.
        call.require(activation.first >= 0, "with y=, alpha must not be negative", alpha)
        call.require(activation.second > 0, "with y=, scale must be positive", scale)
    return activation


def celu(call: Call, alpha: object) -> Activation:
    size = real(call, "alpha", alpha)
    smallest = float(np.finfo(compute_dtype(call.dtype)).smallest_normal)
    expected = f"alpha must have a magnitude from {smallest:.3g} to {1 / smallest:.3g}"
    call.require(smallest <= abs(size) <= 1 / smallest, expected, alpha)
    return Activation("celu", size, 1 / size)


def gelu(call: Call, approximate: object) -> Activation:
    form = checks.choice(call.function, "approximate", approximate, ("none", "tanh"))
    return Activation("gelu" if form == "none" else "gelu_tanh")


MODES = {
    "identity": Mode({}, lambda call: Activation("identity")),
    "clipped_relu": Mode({"ceiling": 6}, clipped_relu),
}


def add_mode(name: str, function: Callable[..., Any], resolve: Resolver | None) -> None:
    """Without `resolve`, the formula has the function's name and any finite numbers will do."""
    parameters = inspect.signature(function).parameters
    defaults = {key: p.default for key, p in parameters.items() if key not in ("x", "out")}

    def as_given(call: Call, *values: object) -> Activation:
        first, second, *_ = [real(call, *item) for item in zip(defaults, values, strict=True)] + [
            0,
            0,
        ]
        return Activation(function.__name__, first, second)

    MODES[name] = Mode(defaults, resolve or as_given)


def from_mode(call: Call, mode: Any, argument: str = "mode") -> Activation:
    """`mode` is a name, or a pair of a name and a mapping of parameters."""
    is_pair = isinstance(mode, tuple | list) and len(mode) == 2
    name, given = mode if is_pair else (mode, {})
    if not isinstance(name, str) or not isinstance(given, Mapping):
        raise TypeError(
            f"{call.function}: {argument} must be a name or a (name, parameters) pair, not {mode!r}"
        )
    call.require(name in MODES, f"{argument} must be one of {', '.join(sorted(MODES))}", name)
    defaults, resolve = MODES[name]
    expected = f"{argument} {name!r} takes {', '.join(defaults) or 'no parameters'}"
    call.require(given.keys() <= defaults.keys(), expected, list(given))
    return resolve(call, *{**defaults, **given}.values())


def fused(call: Call, mode: Fused) -> Activation:
    return from_mode(call, "identity" if mode is None else mode, "activation")


def may_draw_a_seed(mode: object) -> bool:
    """Whether a gradient may need more of the forward pass than its arguments."""
    return isinstance(mode, tuple | list) and "rrelu" in mode[:1]
