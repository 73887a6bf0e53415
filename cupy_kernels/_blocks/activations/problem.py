"""Activations and complex functions, with their parameters."""

from enum import IntEnum
from typing import NamedTuple

from cupy_kernels._types import Array

# The limit of SELU at minus infinity.
SELU_LOWEST = -1.7580993408473766


class Pass(IntEnum):
    """What is computed. The last is a gradient that is given `y` in the place of `x`."""

    VALUE = 0
    SLOPE = 1
    SLOPE_AT_OUTPUT = 2


class Draws(NamedTuple):
    """Random numbers: the element with C-order index i takes number `first + i` of the stream.

    `seed` is an int, or a one-element uint64 array on the GPU.
    """

    seed: int | Array
    first: int = 0


class Activation(NamedTuple):
    """A formula and its parameters, which are already rounded to the compute type.

    With `draws`, each element's first parameter is uniform in [first, second). The dropouts take
    their probability and their scale instead.
    """

    formula: str
    first: float = 0.0
    second: float = 0.0
    draws: Draws | None = None


class Blend(NamedTuple):
    """out = alpha * result + beta * out. With beta = 0, `out` is not read."""

    alpha: float = 1.0
    beta: float = 0.0


class ComplexFunction(NamedTuple):
    """`formula` is "exp", "log" or "power". With `wraps` it is applied to Log(exp z)."""

    formula: str
    p: complex = 0j
    wraps: bool = False

    @property
    def is_whole_power(self) -> bool:
        """Small whole powers are multiplied out."""
        p = self.p
        return self.formula == "power" and p.imag == 0 and p.real.is_integer() and abs(p) <= 32
