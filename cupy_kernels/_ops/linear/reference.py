"""Matrix products in NumPy, in double precision."""

from math import prod

import numpy as np

from cupy_kernels._blocks.activations.reference import activate
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._ops.linear.problem import Product, gradient_products
from cupy_kernels._types import Array, wide_dtype


def _wide(array: Array, conjugates: bool = False) -> Array:
    wide = array.astype(wide_dtype(array.dtype), copy=False)
    return wide.conj() if conjugates else wide


def _folded(matrices: Array, summed: list[int]) -> Array:
    """With the `summed` batch axes merged into the last one, and 1 in their places."""
    moved = np.moveaxis(matrices, summed, range(-1 - len(summed), -1))
    outer = (1 if axis in summed else size for axis, size in enumerate(matrices.shape[:-1]))
    return moved.reshape(*outer, prod(moved.shape[-1 - len(summed) :]))


def multiply(problem: Product, a: Array, b: Array, epilogue: Epilogue, out: Array) -> None:
    a, b = _wide(a, problem.conjugates_a), _wide(b, problem.conjugates_b)
    summed = [axis for axis, size in enumerate(out.shape[:-2]) if size == 1 != a.shape[axis]]
    sums = _folded(a, summed) @ _folded(b.swapaxes(-1, -2), summed).swapaxes(-1, -2)
    for addend in epilogue.bias, epilogue.residual:
        if addend is not None:
            sums += _wide(addend)
    if epilogue.activation.is_identity:
        out[...] = sums
    else:
        activate(epilogue.activation, sums, None, out)


def gradients(
    tf32: bool,
    dy: Array,
    a: Array,
    b: Array,
    da: Array,
    db: Array,
    dbias: Array = None,
    addend: Array = None,
) -> None:
    for arguments in gradient_products(tf32, dy, a, b, da, db, addend):
        multiply(*arguments)
    if dbias is not None and dbias.size:
        # NumPy sums pairwise only along a contiguous axis.
        dbias[...] = np.ascontiguousarray(_wide(dy).reshape(-1, len(dbias)).T).sum(1)
