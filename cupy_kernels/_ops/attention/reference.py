"""Attention in NumPy, in double precision, a block of queries at a time."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks.philox import uniform_at
from cupy_kernels._ops.attention.problem import Attention, AttentionGradients, Inputs, Kept
from cupy_kernels._types import Array

BLOCK_WEIGHTS = 2**21


class _Block(NamedTuple):
    """The softmax of some queries, and dropout's factor for each weight."""

    rows: slice
    weights: Array
    factors: Array | float


def _grouped(x: Array, inputs: Inputs) -> Array:
    """In float64, with the heads as (kv heads, the rest)."""
    shape = *x.shape[:-3], inputs.k.shape[-3], x.shape[-3] // inputs.k.shape[-3], *x.shape[-2:]
    return x.astype(np.float64).reshape(shape)


def _rows_of(x: Array, rows: slice) -> Array:
    return x if x.shape[-2] == 1 else x[..., rows, :]


def _softmax(logits: Array) -> Array:
    """A row of -inf gives zeros."""
    weights = np.exp(logits - logits.max(-1, keepdims=True, initial=np.finfo(np.float64).min))
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals)


def _blocks(problem: Attention, inputs: Inputs, q: Array, k: Array) -> Iterator[_Block]:
    heads, queries, keys = inputs.q.shape[:-2], inputs.queries, inputs.keys
    step = max(1, BLOCK_WEIGHTS // (prod(heads) * keys))
    for first in range(0, queries, step):
        rows = slice(first, min(first + step, queries))
        query, key = np.ogrid[rows, :keys]
        products = q[..., rows, :] @ k.mT
        logits = problem.scale * products.reshape(*heads, -1, keys)
        if inputs.bias is not None:
            logits += _rows_of(inputs.bias, rows).astype(np.float64)
        attends = key <= query + problem.diagonal
        if inputs.mask is not None:
            attends = attends & _rows_of(inputs.mask, rows)
        weights = _softmax(np.where(attends, logits, -np.inf)).reshape(products.shape)
        factors = 1.0
        if dropout := problem.dropout:
            head = np.arange(prod(heads)).reshape(*q.shape[:-2], 1, 1)
            draws = uniform_at(dropout.draws, (head * queries + query) * keys + key)
            factors = (draws >= dropout.probability) * dropout.scale
        yield _Block(rows, weights, factors)


def _unless_fully_masked(rows: Array, weights: Array) -> Array:
    """Zeros for the queries that attend to nothing, even beside an infinite key or value."""
    return np.where(weights.any(-1, keepdims=True), rows, 0)


def attention(problem: Attention, inputs: Inputs, y: Array, saves: bool) -> None:
    q, k, v = (_grouped(x, inputs) for x in inputs[:3])
    for rows, weights, factors in _blocks(problem, inputs, q, k):
        block = _unless_fully_masked((weights * factors) @ v, weights)
        y[..., rows, :] = block.reshape(y[..., rows, :].shape)


def attention_backward(
    problem: Attention, dy: Array, inputs: Inputs, kept: Kept | None, gradients: AttentionGradients
) -> None:
    q, k, v, dy = (_grouped(x, inputs) for x in (*inputs[:3], dy))
    dq, dk, dv = map(np.zeros_like, (q, k, v))
    dbias = None if gradients.dbias is None else np.zeros(gradients.dbias.shape)
    for rows, weights, factors in _blocks(problem, inputs, q, k):
        dweights = (dy[..., rows, :] @ v.mT) * factors
        dlogits = weights * (dweights - (weights * dweights).sum(-1, keepdims=True))
        dq[..., rows, :] = problem.scale * _unless_fully_masked(dlogits @ k, weights)
        dk += problem.scale * (dlogits.mT @ q[..., rows, :]).sum(-3, keepdims=True)
        dv += ((weights * factors).mT @ dy[..., rows, :]).sum(-3, keepdims=True)
        if dbias is not None:
            shared = tuple(axis for axis, size in enumerate(dbias.shape) if size == 1)
            dlogits = dlogits.reshape(*inputs.q.shape[:-2], -1, inputs.keys)
            _rows_of(dbias, rows)[...] += dlogits.sum(shared, keepdims=True)
    for gradient, values in zip(gradients, (dq, dk, dv, dbias), strict=True):
        if gradient is not None and values is not None:
            gradient[...] = values.reshape(gradient.shape)
