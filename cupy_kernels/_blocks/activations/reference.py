"""The activations in NumPy. Every type is computed in float64, and rounded once."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cupy_kernels._blocks.activations.problem import NO_BLEND, Activation, Blend
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._blocks.philox import uniform
from cupy_kernels._types import Array

# Takes x, and the activation's first and second parameters.
Curve: TypeAlias = Callable[[Array, Array, Array], Array]

_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


class Formula(NamedTuple):
    """One curve for each `Pass`. None of them need look after NaN."""

    value: Curve
    slope: Curve
    slope_at_output: Curve | None = None


def _times(a: Array, b: Array) -> Array:
    """a * b, where 0 beats infinity: in every use the 0 is exact, or vanishes faster."""
    return np.where(np.isnan(a * b), 0, a * b)


def _sigmoid(x: Array) -> Array:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _sigmoid_slope(x: Array) -> Array:
    return _sigmoid(x) * _sigmoid(-x)


def _tanh_slope(x: Array) -> Array:
    return 4 * _sigmoid_slope(2 * x)


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def _logcosh(x: Array) -> Array:
    far = abs(x) - math.log(2) + np.log1p(np.exp(-2 * abs(x)))
    return np.where(abs(x) < 1, np.log1p(2 * np.sinh(x / 2) ** 2), far)


def _tanhshrink(x: Array) -> Array:
    """Near 0, from Lambert's continued fraction: tanh x = x / (1 + x^2 / (3 + x^2 / (5 + ...)))."""
    rest = np.zeros_like(x)
    for odd in range(21, 1, -2):
        rest = x * x / (odd + rest)
    return np.where(abs(x) < 1, x * rest / (1 + rest), x - np.tanh(x))


def _mish_slope(x: Array) -> Array:
    return np.tanh(_softplus(x)) + _times(x, _sigmoid(x) * _tanh_slope(_softplus(x)))


def _normal_cdf(x: Array) -> Array:
    """NumPy has no erfc."""
    return np.asarray(np.frompyfunc(math.erfc, 1, 1)(-x / math.sqrt(2)), np.float64) / 2


def _gelu_slope(x: Array) -> Array:
    return _normal_cdf(x) + _times(x, np.exp(-x * x / 2)) / math.sqrt(2 * math.pi)


def _gelu_gate(x: Array, cubic: float = _GELU_CUBIC) -> Array:
    return x * (_GELU_LINEAR + cubic * x * x)


def _gated_slope(w: Array, x_dw: Array) -> Array:
    """The slope of x * sigmoid(w), given w and x * dw/dx."""
    return _sigmoid(w) + _times(x_dw, _sigmoid_slope(w))


def _plain(*curves: Callable[[Array], Array]) -> Formula:
    """A formula without parameters."""

    def adapt(curve: Callable[[Array], Array]) -> Curve:
        return lambda x, _first, _second: curve(x)

    return Formula(*map(adapt, curves))


FORMULAS = {
    "identity": _plain(lambda x: x, np.ones_like),
    "relu": _plain(lambda x: np.where(x < 0, 0, x), lambda x: x > 0, lambda y: y > 0),
    "leaky_relu": Formula(
        lambda x, slope, _: np.where(x > 0, x, _times(slope, x)),
        lambda x, slope, _: np.where(x > 0, 1, slope),
    ),
    "trelu": Formula(lambda x, theta, _: np.where(x > theta, x, 0), lambda x, theta, _: x > theta),
    "hardtanh": Formula(np.clip, lambda x, low, high: (low < x) & (x < high)),
    "hardsigmoid": Formula(
        lambda x, slope, _: np.clip(_times(slope, x) + 0.5, 0, 1),
        lambda x, slope, _: np.where(abs(slope * x) < 0.5, slope, 0),
    ),
    "hardswish": _plain(
        lambda x: _times(x, np.clip(x + 3, 0, 6) / 6),
        lambda x: np.where(abs(x) < 3, (x + 1.5) / 3, x > 0),
    ),
    "softshrink": Formula(
        lambda x, lambd, _: np.copysign(np.maximum(abs(x) - lambd, 0), x),
        lambda x, lambd, _: abs(x) > lambd,
    ),
    "selu": Formula(
        lambda x, alpha, scale: scale * np.where(x > 0, x, alpha * np.expm1(x)),
        lambda x, alpha, scale: scale * np.where(x > 0, 1, alpha * np.exp(x)),
        lambda y, alpha, scale: np.where(y > 0, scale, y + alpha * scale),
    ),
    "celu": Formula(
        lambda x, alpha, _: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
        lambda x, alpha, _: np.exp(np.minimum(x, 0) / alpha),
    ),
    "sigmoid": _plain(_sigmoid, _sigmoid_slope, lambda y: y * (1 - y)),
    "softplus": _plain(_softplus, _sigmoid),
    "logsigmoid": _plain(lambda x: -_softplus(-x), lambda x: _sigmoid(-x)),
    "softsign": _plain(
        lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x))), lambda x: (1 + abs(x)) ** -2
    ),
    "tanh": _plain(np.tanh, _tanh_slope, lambda y: (1 - y) * (1 + y)),
    "lisht": _plain(lambda x: x * np.tanh(x), lambda x: np.tanh(x) + _times(x, _tanh_slope(x))),
    "logcosh": _plain(_logcosh, np.tanh),
    "tanhshrink": _plain(_tanhshrink, lambda x: np.tanh(x) ** 2),
    "silu": _plain(lambda x: _times(x, _sigmoid(x)), lambda x: _gated_slope(x, x)),
    "mish": _plain(lambda x: _times(x, np.tanh(_softplus(x))), _mish_slope),
    "gelu": _plain(lambda x: _times(x, _normal_cdf(x)), _gelu_slope),
    "gelu_tanh": _plain(
        lambda x: _times(x, _sigmoid(_gelu_gate(x))),
        lambda x: _gated_slope(_gelu_gate(x), _gelu_gate(x, 3 * _GELU_CUBIC)),
    ),
}


def _has_no_slope(name: str) -> Curve:
    return lambda *arguments: FORMULAS[name].slope(*arguments) == 0


# Where each function that has a constant piece is constant. Other slopes are 0 only by underflow.
IS_FLAT: dict[str, Curve] = {
    name: _has_no_slope(name)
    for name in ("relu", "leaky_relu", "trelu", "hardtanh", "hardsigmoid", "softshrink")
} | {"hardswish": lambda x, *_: x <= -3, "selu": lambda x, alpha, _: (x <= 0) & (alpha == 0)}


def activation(
    problem: Activation, stage: Pass, blend: Blend, x: Array, dy: Array | None, out: Array
) -> None:
    """`x` broadcasts to `out`."""
    x, first = x.astype(np.float64), problem.first
    if problem.draws is not None:
        first += (problem.second - first) * uniform(problem.draws, out.shape)
    curve = FORMULAS[problem.formula][stage]
    assert curve is not None
    result: Array = np.where(np.isnan(x), x, curve(x, first, problem.second))
    if dy is not None:
        result = result * dy.astype(np.float64)
        if is_flat := IS_FLAT.get(problem.formula):
            result = np.where(is_flat(x, first, problem.second) & ~np.isnan(x), 0, result)
    result = result if blend.alpha is None else blend.alpha * result
    out[...] = result + blend.beta * out.astype(np.float64) if blend.beta else result


def activate(
    function: Activation,
    accumulators: Array,
    dy: Array | None,
    out: Array,
    residual: Array | None = None,
) -> None:
    """The activation of `accumulators + residual`, or else `dy` times its slope there."""
    if residual is not None:
        accumulators = accumulators + residual.astype(np.float64)
    stage = Pass.VALUE if dy is None else Pass.GRADIENT
    activation(function, stage, NO_BLEND, accumulators, dy, out)


def relu_mask(y: Array, channels_last: bool) -> Array:
    """Two bits an element, for y > 0 and for NaN. Here they are in C order for any layout."""
    return np.packbits([y > 0, np.isnan(y)])


def relu_gradient(mask: Array, channels_last: bool, dy: Array, out: Array) -> None:
    is_rising, is_nan = np.unpackbits(mask, count=2 * dy.size).reshape(2, *dy.shape)
    out[...] = np.where(is_rising, dy.astype(np.float64), np.where(is_nan, np.nan, 0))
