"""An activation with its parameters, and how its result is blended into the output."""

from typing import NamedTuple

from cupy_kernels._types import Array

# The limit of SELU at minus infinity.
SELU_LOWEST = -1.7580993408473766


class Draws(NamedTuple):
    """Random numbers: the element with C-order index i takes number `first + i` of the stream.

    `seed` is an int, or a one-element uint64 array on the GPU.
    """

    seed: int | Array
    first: int = 0


class Activation(NamedTuple):
    """A formula and its parameters, which are already rounded to the compute type.

    With a `seed`, each element's first parameter is uniform in [first, second). The dropouts take
    their probability and their scale instead.
    """

    formula: str
    first: float = 0
    second: float = 0
    seed: int | Array | None = None
    first_draw: int = 0

    @property
    def draws(self) -> Draws | None:
        return None if self.seed is None else Draws(self.seed, self.first_draw)

    @property
    def is_identity(self) -> bool:
        return self.formula == "identity"


class Blend(NamedTuple):
    """out = alpha * result + beta * out. Each is a number or a 0-d GPU array.

    None is an alpha of 1, or a beta of 0. With a beta of 0, what `out` holds is ignored.
    """

    alpha: float | Array | None = None
    beta: float | Array | None = None


IDENTITY = Activation("identity")
NO_BLEND = Blend()
