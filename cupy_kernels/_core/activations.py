"""The activations' names and parameters, which other operators take as `activation=`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupy_kernels._blocks.activations.problem import IDENTITY, Activation
from cupy_kernels._core import checks
from cupy_kernels._core.scalars import ScalarChecks

Fused: TypeAlias = str | tuple[str, Mapping[str, object]] | None

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


class Mode(NamedTuple):
    """`check` takes the ScalarChecks, then the parameters in the order of `defaults`."""

    check: Callable[..., Activation]
    defaults: dict[str, object]

    @classmethod
    def of(cls, check: Callable[..., Activation]) -> "Mode":
        parameters = list(inspect.signature(check).parameters.values())[1:]
        return cls(check, {parameter.name: parameter.default for parameter in parameters})

    @classmethod
    def fixed(cls, activation: Activation) -> "Mode":
        return cls(lambda check: activation, {})


def leaky_relu(check: ScalarChecks, negative_slope: object = 0.01) -> Activation:
    return Activation("leaky_relu", check.real("negative_slope", negative_slope))


def rrelu(
    check: ScalarChecks,
    lower: object = 1 / 8,
    upper: object = 1 / 3,
    training: object = False,
    seed: object = None,
) -> Activation:
    low, high = check.real("lower", lower), check.real("upper", upper)
    check.require(low <= high, "lower must not be above upper", lower, upper)
    check.real("upper - lower", high - low)
    is_random = check.flag("training", training)
    draws = check.draws(seed, is_needed=is_random)
    if is_random:
        return Activation("leaky_relu", low, high, *draws)
    return Activation("leaky_relu", check.real("the midpoint", low / 2 + high / 2))


def trelu(check: ScalarChecks, theta: object = 1) -> Activation:
    return Activation("trelu", check.real("theta", theta))


def hardtanh(check: ScalarChecks, min_val: object = -1, max_val: object = 1) -> Activation:
    low = check.real("min_val", min_val, may_be_infinite=True)
    high = check.real("max_val", max_val, may_be_infinite=True)
    check.require(low <= high, "min_val must not be above max_val", min_val, max_val)
    return Activation("hardtanh", low, high)


def clipped_relu(check: ScalarChecks, ceiling: object = 6) -> Activation:
    high = check.real("ceiling", ceiling, may_be_infinite=True)
    check.require(high >= 0, "ceiling must not be negative", ceiling)
    return Activation("hardtanh", 0, high)


def hardsigmoid(check: ScalarChecks, slope: object = 1 / 6) -> Activation:
    return Activation("hardsigmoid", check.real("slope", slope))


def softshrink(check: ScalarChecks, lambd: object = 0.5) -> Activation:
    size = check.real("lambd", lambd)
    check.require(size >= 0, "lambd must not be negative", lambd)
    return Activation("softshrink", size)


def selu(check: ScalarChecks, alpha: object = SELU_ALPHA, scale: object = SELU_SCALE) -> Activation:
    activation = Activation("selu", check.real("alpha", alpha), check.real("scale", scale))
    check.real("alpha * scale", activation.first * activation.second)
    check.require(activation.second != 0, "scale must not be 0", scale)
    if check.is_at_output:
        # Otherwise the sign of y does not tell the two branches apart.
        check.require(activation.first >= 0, "with y=, alpha must not be negative", alpha)
        check.require(activation.second > 0, "with y=, scale must be positive", scale)
    return activation


def elu(check: ScalarChecks, alpha: object = 1) -> Activation:
    return selu(check, alpha, 1.0)


def celu(check: ScalarChecks, alpha: object = 1) -> Activation:
    size = check.real("alpha", alpha)
    smallest = float(np.finfo(check.real_dtype).smallest_normal)
    if not smallest <= abs(size) <= 1 / smallest:
        expected = f"alpha must have a magnitude from {smallest:.3g} to {1 / smallest:.3g}"
        check.require(False, expected, alpha)
    return Activation("celu", size, 1 / size)


def gelu(check: ScalarChecks, approximate: object = "none") -> Activation:
    form = checks.choice(check.function, "approximate", approximate, ("none", "tanh"))
    return Activation("gelu" if form == "none" else "gelu_tanh")


_WITH_PARAMETERS: tuple[Callable[..., Activation], ...] = (
    *(leaky_relu, rrelu, trelu, hardtanh, clipped_relu, hardsigmoid, softshrink),
    *(selu, elu, celu, gelu),
)
_WITHOUT_PARAMETERS = """identity relu hardswish sigmoid logsigmoid tanh softsign lisht logcosh
tanhshrink softplus silu mish""".split()

MODES = {
    **{check.__name__: Mode.of(check) for check in _WITH_PARAMETERS},
    **{name: Mode.fixed(Activation(name)) for name in _WITHOUT_PARAMETERS},
    "relu6": Mode.fixed(Activation("hardtanh", 0, 6)),
    "swish": Mode.fixed(Activation("silu")),
}


def from_mode(check: ScalarChecks, mode: Any, argument: str = "mode") -> Activation:
    """`mode` is a name, or a pair of a name and a mapping of parameters."""
    if type(mode) is str and mode in MODES:
        return MODES[mode].check(check)
    is_pair = isinstance(mode, tuple | list) and len(mode) == 2
    name, given = mode if is_pair else (mode, {})
    if not isinstance(name, str) or not isinstance(given, Mapping):
        raise TypeError(
            f"{check.function}: {argument} must be a name or a (name, parameters) pair, "
            f"not {mode!r}"
        )
    if name not in MODES:
        check.require(False, f"{argument} must be one of {', '.join(sorted(MODES))}", name)
    if not given.keys() <= (defaults := MODES[name].defaults).keys():
        expected = f"{argument} {name!r} takes {', '.join(defaults) or 'no parameters'}"
        check.require(False, expected, list(given))
    return MODES[name].check(check, **given)


def fused(check: ScalarChecks, mode: Fused) -> Activation:
    return IDENTITY if mode is None else from_mode(check, mode, "activation")
