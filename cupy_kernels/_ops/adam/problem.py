"""One step of AdamW."""

from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._types import Array


class AdamOptions(NamedTuple):
    """`lr` may be a 0-d GPU array. `max_grad_norm` is infinite if nothing is clipped."""

    lr: float | Array
    beta1: float
    beta2: float
    eps: float
    weight_decay: float
    max_grad_norm: float


class Tensor(NamedTuple):
    """Four arrays of one shape, which is not empty."""

    param: Array
    grad: Array
    exp_avg: Array
    exp_avg_sq: Array

    def is_dense(self) -> bool:
        """Whether they have no gaps, and lie in one order."""
        order = dense.order_of(self.param)
        return all(dense.is_dense(array, order) for array in self)


class Work(NamedTuple):
    """`is_dense` says that every tensor is, and `is_double` that any has double precision."""

    tensors: list[Tensor]
    is_dense: bool
    is_double: bool
