"""One checked call of attention."""

from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import Draws
from cupy_kernels._types import Array

MOST_HEAD_DIM = 256
MOST_BATCH_AXES = 4
# Of all heads together, so that kernels can count them in 32 bits.
MOST_ROWS = 2**29
# They take no memory, but more would keep any GPU busy for many minutes.
MOST_LOGITS = 2**50


class Dropout(NamedTuple):
    """`scale` multiplies the weights that are kept. The draws count the weights in C order."""

    probability: float
    scale: float
    draws: Draws


class Attention(NamedTuple):
    """Query i sees key j only if j <= i + diagonal."""

    scale: float
    diagonal: int
    dropout: Dropout | None
    tf32: bool


class Inputs(NamedTuple):
    """All have the same number of axes, at least three. `mask` and `bias` may be None."""

    q: Array
    k: Array
    v: Array
    mask: Array
    bias: Array

    @property
    def queries(self) -> int:
        return int(self.q.shape[-2])

    @property
    def keys(self) -> int:
        return int(self.k.shape[-2])

    @property
    def group(self) -> int:
        """The query heads that share a key head."""
        return int(self.q.shape[-3] // self.k.shape[-3])


class Kept(NamedTuple):
    """What the forward pass hands the backward one: y, and each query's (maximum, total)."""

    y: Array
    states: Array


class AttentionGradients(NamedTuple):
    """The gradients of `attention`. One that is absent, or that ``wrt=`` leaves out, is None."""

    dq: Array
    dk: Array
    dv: Array
    dbias: Array
