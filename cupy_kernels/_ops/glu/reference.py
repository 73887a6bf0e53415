"""Gated linear units in NumPy, in double precision."""

import numpy as np

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._blocks.activations.reference import activate
from cupy_kernels._types import Array


def glu(gate: Activation, axis: int, x: Array, dy: Array | None, out: Array) -> None:
    """Writes y, or with `dy` the gradient."""
    a, b = np.split(x.astype(np.float64), 2, axis)
    activate(gate, b, None, gates := np.empty(b.shape))
    if dy is None:
        out[...] = a * gates
        return
    da, db = np.split(out, 2, axis)
    da[...] = dy.astype(np.float64) * gates
    activate(gate, b, dy.astype(np.float64) * a, db)
