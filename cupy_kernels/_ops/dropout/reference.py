"""The two dropouts in NumPy, in double precision."""

import numpy as np

from cupy_kernels._blocks.activations.problem import SELU_LOWEST, Activation
from cupy_kernels._blocks.philox import uniform
from cupy_kernels._types import Array


def dropout(problem: Activation, x: Array, out: Array) -> None:
    (formula, p, scale, *_), draws = problem, problem.draws
    x = x.astype(np.float64)
    if draws is None:
        out[...] = x
        return
    is_dropped = uniform(draws, x.shape) < p
    if formula != "dropout_gradient":
        is_dropped &= ~np.isnan(x)
    lowest = SELU_LOWEST if formula == "alpha_dropout" else 0
    out[...] = (np.where(is_dropped, lowest, x) - lowest * p) * scale
