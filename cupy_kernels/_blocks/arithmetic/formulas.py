"""The formulas in NumPy. kernels_cu/common/arithmetic/formulas.cuh has them for the GPU."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import numpy as np


class Slope(NamedTuple):
    """A derivative, and the positions of the operands that it reads."""

    f: Callable[..., Any]
    reads: tuple[int, ...]


class Formula:
    """Its operands are a, b and c. A slope names those that it reads, and None is a slope of 1.

    Where the slope of one that `is_piecewise` is 0, so is the gradient, whatever dy holds.
    """

    def __init__(
        self,
        value: Any,
        *slopes: Callable[..., Any] | None,
        is_piecewise: bool = False,
        takes_complex: bool = True,
    ) -> None:
        self.value, self.is_piecewise, self.takes_complex = value, is_piecewise, takes_complex
        self.slopes = [
            f and Slope(f, tuple(map("abc".index, signature(f).parameters))) for f in slopes
        ]


def _ordering(value: Any, *slopes: Callable[..., Any]) -> Formula:
    return Formula(value, *slopes, is_piecewise=True, takes_complex=False)


def _share(a: Any, b: Any) -> Any:
    """Of the maximum's gradient, which equal operands split."""
    return np.where(a < b, np.float32(0), np.where(a == b, np.float32(0.5), np.float32(1)))


def _power_slope(a: Any, b: Any) -> Any:
    return np.where(b == 0, 0, b * np.power(a, b - 1))


def _exponent_slope(a: Any, b: Any) -> Any:
    power = np.power(a, b)
    return np.where((a == 0) & (np.real(b) >= 0), 0, power * np.log(a, dtype=power.dtype))


def _tanh_slope(a: Any) -> Any:
    """1 - tanh^2 would cancel in the tails."""
    e = np.exp(2 * np.where(a.real < 0, a, -a))
    return 4 * e / (1 + e) ** 2


def _log1p(a: Any) -> Any:
    """NumPy's loses the real part of a small complex number."""
    result = np.log1p(a)
    if a.dtype.kind != "c":
        return result
    small = np.log1p(a.real * (2 + a.real) + a.imag**2) / 2 + 1j * result.imag
    return np.where(abs(a) < 0.5, small, result)


FORMULAS = {
    "copy": Formula(np.copy),
    "conjugate": Formula(np.conjugate),
    "add": Formula(np.add, None, None),
    "add_four": Formula(lambda a, b, c, d: (a + b) + (c + d)),
    "subtract": Formula(np.subtract, None, lambda: -1),
    "negative": Formula(np.negative, lambda: -1),
    "multiply": Formula(np.multiply, lambda b: b, lambda a: a),
    "divide": Formula(np.divide, lambda b: np.divide(1, b), lambda a, b: -np.divide(a, b) / b),
    "power": Formula(np.power, _power_slope, _exponent_slope),
    "whole_power": Formula(np.power, _power_slope),
    "square": Formula(np.square, lambda a: 2 * a),
    "cube": Formula(lambda a: a * a * a, lambda a: 3 * a * a),
    "sqrt": Formula(np.sqrt, lambda a: 0.5 / np.sqrt(a)),
    "exp": Formula(np.exp, lambda a: np.exp(a)),
    "expm1": Formula(np.expm1, lambda a: np.exp(a)),
    "log": Formula(np.log, lambda a: 1 / a),
    "log1p": Formula(_log1p, lambda a: 1 / (1 + a)),
    "sin": Formula(np.sin, lambda a: np.cos(a)),
    "cos": Formula(np.cos, lambda a: -np.sin(a)),
    "tanh": Formula(np.tanh, _tanh_slope),
    # These two are not holomorphic. Their slopes are the conjugates of their gradients.
    "absolute": Formula(np.absolute, lambda a: np.sign(a).conj()),
    "angle": Formula(np.angle, lambda a: np.where(a == 0, 0, -1j / a), is_piecewise=True),
    "maximum": _ordering(np.maximum, _share, lambda a, b: _share(b, a)),
    "minimum": _ordering(np.minimum, lambda a, b: _share(b, a), _share),
    "clip": _ordering(np.clip, lambda a, b, c: (b <= a) & (a <= c)),
    "where": Formula(
        lambda a, b, c: np.where(c, a, b), lambda c: c != 0, lambda c: c == 0, is_piecewise=True
    ),
    "less": _ordering(np.less),
    "less_equal": _ordering(np.less_equal),
    "equal": Formula(np.equal),
    "not_equal": Formula(np.not_equal),
    # The slopes of a slice's extreme b, which c elements share, and of its variance about b.
    "extreme": _ordering(None, lambda a, b, c: ((a == b) | (a != a)) / c),
    "variance": _ordering(None, lambda a, b, c: (a - b) * c),
}
