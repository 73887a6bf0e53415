"""A checked call of a norm."""

from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import IDENTITY, Activation
from cupy_kernels._types import Array, Shape


class Norm(NamedTuple):
    """The parameters lie along `axes`. Those are also normalised, unless there are `groups`.

    RMS norm subtracts no mean, so its `is_centered` is False. `addend` is added to dx.
    """

    axes: Shape
    eps: float
    groups: int | None = None
    is_centered: bool = True
    activation: Activation = IDENTITY
    addend: Array | None = None


class Affine(NamedTuple):
    """The parameters, or their gradients. Either may be None."""

    weight: Array
    bias: Array
