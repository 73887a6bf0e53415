"""Sums, means, extremes and variances."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from cupy_kernels._autodiff import compute, operands, reduce
from cupy_kernels._autodiff.rules.elementwise import astype
from cupy_kernels._autodiff.tape import Pullback, primitive
from cupy_kernels._core import checks
from cupy_kernels._core.options import plain
from cupy_kernels._core.traced import RULES, Traced, refusal
from cupy_kernels._types import Array, DType, Shape


def _axes(function: str, x: Traced, axis: Any, out: object) -> Shape:
    operands.refuse_out(function, out)
    if type(x) is not Traced:
        raise refusal(f"an option of {function}")
    return checks.axes(function, "axis", plain(function, axis), x.ndim)


def _shapes(x: Traced, axes: Shape, keepdims: bool) -> tuple[Shape, Shape]:
    """That of the result with all the axes, and as it is returned."""
    kept = reduce.kept_shape(x.shape, axes)
    return kept, kept if keepdims else tuple([n for a, n in enumerate(kept) if a not in axes])


@primitive
def _total(
    x: Traced, axes: Shape, keepdims: bool, is_mean: bool, dtype: DType
) -> tuple[Array, Pullback]:
    (kept, shape), full, own = _shapes(x, axes, keepdims), x.shape, x.dtype
    count = float(max(reduce.slice_size(full, axes), 1))

    def pullback(dy: Array) -> tuple[Array]:
        share = compute.evaluate("divide", own, (dy, count)) if is_mean else dy
        return (compute.broadcast(compute.converted(share, own).reshape(kept), full),)

    return reduce.total(x.value, axes, dtype, is_mean=is_mean).reshape(shape), pullback


def _sum(
    name: str,
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
) -> Any:
    axes, dtype = _axes(name, a, axis, out), a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind in "biu":
        raise refusal(f"{name} with an integer dtype")
    # The kernel itself widens a half type.
    a = a if dtype == compute.widened(a.dtype) else astype(a, dtype)
    return _total(a, axes, bool(keepdims), name == "mean", dtype)


@primitive
def _extreme(x: Traced, axes: Shape, keepdims: bool, is_min: bool) -> tuple[Array, Pullback]:
    (kept, shape), value = _shapes(x, axes, keepdims), x.value
    extremes, ties = reduce.extreme(value, axes, is_min)

    def pullback(dy: Array) -> tuple[Array]:
        return (
            compute.evaluate("extreme", value.dtype, (value, extremes, ties, dy.reshape(kept)), 0),
        )

    return extremes.reshape(shape), pullback


def _max(name: str, a: Traced, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    axes = _axes(name, a, axis, out)
    if a.dtype.kind == "c":
        raise TypeError(f"{name}: complex numbers have no order")
    checks.require(name, reduce.slice_size(a.shape, axes) > 0, "a slice must not be empty", a.shape)
    return _extreme(a, axes, bool(keepdims), name == "min")


@primitive
def _variance(x: Traced, axes: Shape, keepdims: bool, ddof: float) -> tuple[Array, Pullback]:
    (kept, shape), value = _shapes(x, axes, keepdims), x.value
    variances, means = reduce.variance(value, axes, ddof)
    freedom = reduce.slice_size(x.shape, axes) - ddof

    def pullback(dy: Array) -> tuple[Array]:
        given = value, means, 2 / freedom if freedom > 0 else inf, dy.reshape(kept)
        return (compute.evaluate("variance", value.dtype, given, 0),)

    return variances.reshape(shape), pullback


def _var(
    name: str,
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    options = (
        _axes(name, a, axis, out),
        bool(keepdims),
        checks.number(name, "ddof", plain(name, ddof)),
    )
    if dtype is not None and np.dtype(dtype).kind in "biu":
        raise refusal(f"{name} with an integer dtype")
    parts = (a.real, a.imag) if a.dtype.kind == "c" else (a if dtype is None else astype(a, dtype),)
    variance = _variance(parts[0], *options)
    variance = variance + _variance(parts[1], *options) if len(parts) > 1 else variance
    return astype(np.sqrt(variance) if name == "std" else variance, dtype or parts[0].dtype)


RULES[np.sum], RULES[np.mean] = partial(_sum, "sum"), partial(_sum, "mean")
RULES[np.var], RULES[np.std] = partial(_var, "var"), partial(_var, "std")
RULES[np.max] = RULES[np.amax] = partial(_max, "max")
RULES[np.min] = RULES[np.amin] = partial(_max, "min")
