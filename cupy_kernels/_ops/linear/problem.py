"""A batch of matrix products."""

from typing import NamedTuple


class Product(NamedTuple):
    """out = a @ b, for arrays of one rank whose batch axes broadcast.

    Where `out` has a length of 1 and the operands do not, their products are summed. So a gradient
    is a product too.
    """

    tf32: bool
    conjugates_a: bool = False
    conjugates_b: bool = False
