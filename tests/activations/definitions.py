"""The activations as textbooks write them, in mpmath, where precision is no concern."""

from functools import cache

import mpmath as mp
import numpy as np


def _sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def _clip(x, low, high):
    return max(low, min(x, high))


def _gelu(x, approximate="none"):
    if approximate == "none":
        return x * mp.ncdf(x)
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))) / 2


def _selu(x, alpha=1.6732632423543772, scale=1.0507009873554805):
    return scale * (x if x > 0 else alpha * (mp.exp(x) - 1))


DEFINITIONS = {
    "celu": lambda x, alpha=1: x if x > 0 else alpha * (mp.exp(x / alpha) - 1),
    "elu": lambda x, alpha=1: _selu(x, alpha, 1),
    "gelu": _gelu,
    "hardsigmoid": lambda x, slope=1 / 6: _clip(slope * x + 0.5, 0, 1),
    "hardswish": lambda x: x * _clip(x / 6 + 0.5, 0, 1),
    "hardtanh": lambda x, min_val=-1, max_val=1: _clip(x, min_val, max_val),
    "leaky_relu": lambda x, negative_slope=0.01: x if x > 0 else negative_slope * x,
    "lisht": lambda x: x * mp.tanh(x),
    "logcosh": lambda x: mp.log(mp.cosh(x)),
    "logsigmoid": lambda x: mp.log(_sigmoid(x)),
    "mish": lambda x: x * mp.tanh(mp.log(1 + mp.exp(x))),
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: _clip(x, 0, 6),
    "rrelu": lambda x, lower=1 / 8, upper=1 / 3: x if x > 0 else x * (lower + upper) / 2,
    "selu": _selu,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": lambda x: mp.log(1 + mp.exp(x)),
    "softshrink": lambda x, lambd=0.5: mp.sign(x) * max(abs(x) - lambd, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": mp.tanh,
    "tanhshrink": lambda x: x - mp.tanh(x),
    "trelu": lambda x, theta=1: x if x > theta else 0,
}

_SIZES = np.concatenate(
    [10.0 ** np.array([-300, -100, -20, -8, -5, 5, 12]), np.geomspace(1e-3, 750, 60)]
)
# No kink is among these.
POINTS = np.concatenate([_SIZES, -_SIZES, -np.linspace(0.74, 1.29, 12)])


@cache
def derivatives(name, options):
    """f, f' and f'' at POINTS. The precision covers every cancellation down to 1e-308."""
    rows = []
    with mp.workprec(2400):
        for x in map(mp.mpf, POINTS):
            step = abs(x) * mp.mpf(2) ** -100
            low, middle, high = (
                DEFINITIONS[name](x + k * step, **dict(options)) for k in (-1, 0, 1)
            )
            rows.append([middle, (high - low) / (2 * step), (high - 2 * middle + low) / step**2])
    return np.array(rows, float).T
