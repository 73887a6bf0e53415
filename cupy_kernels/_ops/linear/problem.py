"""A batch of matrix products."""

from collections.abc import Iterator
from typing import NamedTuple

from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._types import Array


class Product(NamedTuple):
    """out = a @ b, for arrays of one rank whose batch axes broadcast.

    Where `out` has a length of 1 and the operands do not, their products are summed. So a gradient
    is a product too. `padded` is an operand whose rows are followed by zeros, up to whole packs.
    """

    tf32: bool
    conjugates_a: bool = False
    conjugates_b: bool = False
    padded: Array | None = None


def gradient_products(
    tf32: bool, dy: Array, a: Array, b: Array, da: Array | None, db: Array | None, addend: Array
) -> Iterator[tuple[Product, Array, Array, Epilogue, Array]]:
    """The arguments of `multiply` for each wanted gradient of y = a @ b. `da` takes the addend."""
    if da is not None and da.size:
        epilogue = Epilogue(residual=addend)
        yield Product(tf32, conjugates_b=True), dy, b.swapaxes(-1, -2), epilogue, da
    if db is not None and db.size:
        yield Product(tf32, conjugates_a=True), a.swapaxes(-1, -2), dy, Epilogue(), db
