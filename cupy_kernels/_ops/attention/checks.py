"""Checks of attention's arguments."""

from math import prod

import numpy as np

from cupy_kernels._core import checks
from cupy_kernels._core.call import Call
from cupy_kernels._ops.attention.problem import (
    MOST_BATCH_AXES,
    MOST_HEAD_DIM,
    MOST_LOGITS,
    MOST_ROWS,
)
from cupy_kernels._types import Shape, compute_dtype


def _check_match(call: Call, what: str, axis: int | slice, first: str, second: str) -> None:
    if (usual := call[first].shape[axis]) != (other := call[second].shape[axis]):
        raise ValueError(f"{call.function}: {second} has {what} {other}, but {first} has {usual}")


def _check_heads(call: Call) -> None:
    _check_match(call, "a head count of", -3, "k", "v")
    heads, kv_heads = call["q"].shape[-3], call["k"].shape[-3]
    if heads % kv_heads if kv_heads else heads:
        raise ValueError(
            f"{call.function}: k and v have {kv_heads} heads, which do not divide q's {heads}. "
            "The axes are (..., heads, length, head dimension)"
        )


def logits_shape(call: Call) -> Shape:
    """Checks the shapes of all arrays against each other."""
    q, k, v = call["q"], call["k"], call["v"]
    call.require(
        2 <= q.ndim == k.ndim == v.ndim <= MOST_BATCH_AXES + 3,
        "q, k and v must be (..., heads, length, head dimension), "
        f"with the same 2 to {MOST_BATCH_AXES + 3} axes",
        *(array.shape for array in (q, k, v)),
    )
    for name in "k", "v":
        _check_match(call, "batch axes", slice(-3), "q", name)
    if q.ndim > 2:
        _check_heads(call)
    _check_match(call, "length", -2, "k", "v")
    _check_match(call, "head dimension", -1, "q", "k")
    for name in "q", "k", "v":
        *rows, dim = shape = call[name].shape
        call.require(dim <= MOST_HEAD_DIM, f"{name}'s last axis may be {MOST_HEAD_DIM} long", dim)
        call.require(prod(rows) <= MOST_ROWS, f"{name} may have {MOST_ROWS} rows in all", shape)

    shape = *q.shape[:-1], k.shape[-2]
    call.require(prod(shape) <= MOST_LOGITS, f"there may be {MOST_LOGITS} logits", shape)
    for name in "mask", "bias":
        if call[name] is not None:
            checks.broadcasts(call.function, name, call[name].shape, "the logits'", shape)
    return shape


def check_kinds(call: Call) -> None:
    """A mask that is added, or a bias that selects, would give a wrong result without a word."""
    mask, bias = call["mask"], call["bias"]
    if mask is not None and mask.dtype.kind != "b" and mask.size:
        hint = "mask != 0" if mask.dtype.kind in "iu" else "an additive mask as bias="
        raise TypeError(f"{call.function}: mask must be bool, not {mask.dtype}: pass {hint}")
    # A list has already taken the dtype of q.
    if isinstance(given := call.values.get("bias"), list | tuple | bool):
        bias = np.asarray(given)
    if bias is not None and bias.dtype.kind == "b":
        raise TypeError(f"{call.function}: bias must hold numbers, not bool: pass that as mask=")


def diagonal_of(function: str, causal: object, queries: int, keys: int) -> int:
    if isinstance(causal, str):
        corner = checks.choice(function, "causal", causal, ("top_left", "bottom_right"))
        return 0 if corner == "top_left" else keys - queries
    if not checks.flag(function, "causal", causal):
        return keys
    if queries != keys:
        raise ValueError(
            f"{function}: causal=True is ambiguous for {queries} queries and {keys} keys: pass "
            "'bottom_right' if the queries are the last keys, as with a cache, or 'top_left' if "
            "they are the first, as in PyTorch"
        )
    return 0


def scale_of(call: Call, value: object) -> float:
    """Rounded to the type that arithmetic is done in."""
    if value is None:
        value = max(call["q"].shape[-1], 1) ** -0.5
    scale, real = checks.number(call.function, "scale", value), compute_dtype(call.dtype)
    call.require(abs(scale) <= float(np.finfo(real).max), f"scale must be finite in {real}", value)
    return float(real.type(scale))
