"""Arithmetic, elementary functions, comparisons and casts."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute, operands, reduce
from cupy_kernels._autodiff.compute import NUMBERS
from cupy_kernels._autodiff.tape import Pullback, form_of, kept, primitive
from cupy_kernels._blocks.arithmetic.formulas import FORMULAS
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._core import arrays
from cupy_kernels._core.traced import RULES, Traced, has_gradient, rule, value_of
from cupy_kernels._runtime.extent import Form
from cupy_kernels._types import (
    COMPLEX_NAMES,
    FLOAT_NAMES,
    Array,
    DType,
    compute_dtype,
    name_of,
)

BOOL = np.dtype(bool)
# Up to here, a whole exponent is applied by multiplying.
MOST_WHOLE_POWER = 32
_ARITHMETIC = """add subtract negative multiply divide square sqrt exp expm1 log log1p sin cos
tanh""".split()
_USUAL_POWERS = {0.5: "sqrt", 2.0: "square", 3.0: "cube"}


def _gradient(
    name: str, slope: int, target: tuple[Any, ...], like: Form, saved: list[Any], dy: Array
) -> Array:
    """It may still have the result's shape, if the operand was broadcast."""
    shape, _, dtype = target
    if shape != dy.shape:
        dtype, axes = compute.widened(dtype), reduce.broadcast_axes(shape, dy.shape)
        varying = [x for x in saved if type(x) not in NUMBERS and x.size > 1]
        if not varying and not FORMULAS[name].is_piecewise:
            # The slope is the same everywhere, so the sum can come first.
            dy = reduce.total(dy, axes, compute.widened(dy.dtype))
        elif name == "multiply" and reduce.can_dot(varying[0], dy, dtype):
            return reduce.dot(varying[0], dy, axes, dtype).reshape(shape)
    elif not shape:
        dtype = compute.widened(dtype)
    return compute.evaluate(name, dtype, (*saved, dy), slope, like)


def _pullback(
    name: str, like: tuple[Any, ...], targets: list[tuple[Any, ...]], dy: Array
) -> dict[int, Array]:
    return {
        i: dy if saved is None else _gradient(name, i, form, Form._make(like), saved, dy)
        for i, form, saved in targets
    }


@primitive
def _formula(*args: Any) -> tuple[Array, Pullback]:
    """Takes the operands, and then the formula's name and the result's dtype."""
    *given, name, dtype = args
    y = compute.evaluate(name, dtype, [x.value if type(x) is Traced else x for x in given])
    slopes, targets = FORMULAS[name].slopes, []
    for i, x in enumerate(given):
        if type(x) is Traced and x.node is not None:
            saved: list[Any] | None = None
            if slope := slopes[i]:
                saved = [0.0, 0.0, 0.0]
                for read in slope.reads:
                    saved[read] = kept(given[read])
            targets.append((i, x.node.forms[x.index], saved))
    return y, partial(_pullback, name, form_of(y), targets)


def _checked(name: str, given: tuple[Any, ...]) -> tuple[Any, DType]:
    checked, dtype = operands.checked(name, given)
    if dtype.kind == "c" and not FORMULAS[name].takes_complex:
        raise TypeError(f"{name}: complex numbers have no order")
    return checked, dtype


def _arithmetic(name: str, *given: Any) -> Any:
    checked, dtype = operands.checked(name, given)
    return _formula(*checked, name, dtype)


def _rounded(given: Any, dtype: DType) -> list[Any]:
    """A number that is compared with an array, or stands in for it, takes its dtype first."""
    if dtype.itemsize > 2:
        return list(given)
    with np.errstate(over="ignore"):
        return [float(dtype.type(x)) if type(x) is float else x for x in given]


def _selecting(name: str, *given: Any) -> Any:
    checked, dtype = _checked(name, given)
    return _formula(*_rounded(checked, dtype), name, dtype)


def _comparison(name: str, a: Any, b: Any) -> Array:
    checked, dtype = _checked(name, (a, b))
    return compute.evaluate(name, BOOL, list(map(value_of, _rounded(checked, dtype))))


for _name in _ARITHMETIC:
    RULES[getattr(np, _name)] = partial(_arithmetic, _name)
for _name in "maximum", "minimum":
    RULES[getattr(np, _name)] = partial(_selecting, _name)
for _name in "less", "less_equal", "equal", "not_equal":
    RULES[getattr(np, _name)] = partial(_comparison, _name)
RULES[np.greater] = lambda a, b: _comparison("less", b, a)
RULES[np.greater_equal] = lambda a, b: _comparison("less_equal", b, a)


@rule(np.power)
def _power(a: Any, b: Any) -> Any:
    (a, b), dtype = operands.checked("power", (a, b))
    if type(b) is float and b in _USUAL_POWERS:
        return _formula(a, _USUAL_POWERS[b], dtype)
    is_whole = type(b) is float and b.is_integer() and abs(b) <= MOST_WHOLE_POWER
    return _formula(a, b, "whole_power" if is_whole else "power", dtype)


def _real_dtype(x: Traced) -> Any:
    return compute_dtype(x.dtype) if x.dtype.kind == "c" else x.dtype


@rule(np.absolute)
def _absolute(x: Traced) -> Any:
    return _formula(x, "absolute", _real_dtype(x))


@rule(np.angle)
def _angle(z: Traced, deg: bool = False) -> Any:
    radians = _formula(z, "angle", _real_dtype(z))
    return radians * (180 / np.pi) if deg else radians


@rule(np.clip)
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    operands.refuse_out("clip", out)
    low = next(bound for bound in (a_min, min, -inf) if bound is not None)
    high = next(bound for bound in (a_max, max, inf) if bound is not None)
    if has_gradient(low) or has_gradient(high):
        return np.minimum(np.maximum(a, low), high)
    return _selecting("clip", a, low, high)


@rule(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    condition = condition != 0 if type(condition) is Traced else condition
    if Traced not in (type(x), type(y)):
        return np.where(condition, x, y)
    pair, dtype = operands.checked("where", (x, y))
    like = value_of(x if type(x) is Traced else y)
    return _formula(*_rounded(pair, dtype), operands.as_mask(condition, like), "where", dtype)


@primitive
def _cast(x: Traced, dtype: DType) -> tuple[Array, Pullback]:
    # A gradient is converted to its array's dtype when its terms are added up.
    return compute.converted(x.value, dtype), lambda dy: (dy,)


@rule(np.astype)
def astype(x: Traced, dtype: Any, *, order: str = "K", copy: bool = True) -> Any:
    """Nothing can change a traced array, so `copy` and `order` make no difference."""
    if (dtype := np.dtype(dtype)).kind in "biu":
        return arrays.converted(value_of(x), dtype)
    if name_of(dtype) not in FLOAT_NAMES + COMPLEX_NAMES or not dtype.isnative:
        raise TypeError(f"astype: a traced array cannot become {dtype}")
    return x if dtype == value_of(x).dtype else _cast(x, dtype)


@rule(np.copy, np.positive)
def _same(x: Traced, order: str = "K") -> Traced:
    value_of(x)
    return x


@rule(np.conjugate)
def _conjugate(x: Traced) -> Any:
    return _conjugated(x) if x.dtype.kind == "c" else _same(x)


@primitive
def _conjugated(z: Traced) -> tuple[Array, Pullback]:
    def conjugate(array: Array) -> Array:
        return compute.evaluate("conjugate", array.dtype, (array,))

    return conjugate(z.value), lambda dy: (conjugate(dy),)


@primitive
def _component(z: Traced, index: int) -> tuple[Array, Pullback]:
    dtype = z.dtype

    def pullback(dy: Array) -> tuple[Array]:
        return (compute.evaluate("multiply", dtype, (dy, 1j)) if index else dy,)

    return as_pairs(z.value)[..., index], pullback


@rule(np.real)
def _real(val: Traced) -> Any:
    return _component(val, 0) if val.dtype.kind == "c" else _same(val)


@rule(np.imag)
def _imag(val: Traced) -> Any:
    return _component(val, 1) if val.dtype.kind == "c" else np.where(False, val, 0.0)
