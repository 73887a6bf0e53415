"""Softmax and log-softmax in NumPy, in double precision."""

import numpy as np

from cupy_kernels._blocks.passes import Pass
from cupy_kernels._ops.softmax.problem import Softmax
from cupy_kernels._types import Array


def softmax(problem: Softmax, stage: Pass, x: Array, dy: Array | None, out: Array) -> None:
    """The value or the gradient. `x` is the forward pass's result for `Pass.GRADIENT_AT_OUTPUT`."""

    def total(terms: Array) -> Array:
        return terms.sum(problem.axes, keepdims=True)

    x = x.astype(np.float64)
    if stage is Pass.GRADIENT_AT_OUTPUT:
        y = x
    else:
        gaps = x - x.max(problem.axes, keepdims=True)
        weights = np.exp(gaps)
        y = gaps - np.log(total(weights)) if problem.is_log else weights / total(weights)
    if dy is None:
        out[...] = y
    else:
        dy = dy.astype(np.float64)
        out[...] = dy - np.exp(y) * total(dy) if problem.is_log else y * (dy - total(y * dy))


def logsumexp(axes: tuple[int, ...], x: Array, y: Array | None, *, saves: bool) -> None:
    """`y` keeps the axes."""
    if y is not None:
        peak = (x := x.astype(np.float64)).max(axes, keepdims=True)
        logs = np.log(np.exp(x - peak).sum(axes, keepdims=True))
        y[...] = np.where(np.isfinite(peak), peak + logs, peak)


def logsumexp_gradient(axes: tuple[int, ...], dy: Array, x: Array, saved: None, dx: Array) -> None:
    softmax(Softmax(axes, False), Pass.VALUE, x, None, probabilities := np.empty(x.shape))
    dx[...] = np.where(dy == 0, 0, probabilities * dy.astype(np.float64))
