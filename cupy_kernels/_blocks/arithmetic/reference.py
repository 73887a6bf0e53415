"""Formulas on NumPy arrays. Half types compute in float32, and the others as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cupy_kernels._blocks.arithmetic.formulas import FORMULAS
from cupy_kernels._types import FLOAT32, Array, DType


@np.errstate(all="ignore")
def evaluate(name: str, slope: int | None, dtype: DType, operands: Sequence[Any]) -> Array:
    """The value, or the gradient of the operand at `slope`. Then the last operand is dy."""
    formula = FORMULAS[name]
    operands = [
        x.astype(FLOAT32) if type(x) is np.ndarray and x.itemsize == 2 else x for x in operands
    ]
    if slope is None:
        result = formula.value(*operands)
    else:
        derivative, dy = formula.slopes[slope], operands[-1]
        assert derivative is not None
        slopes = derivative.f(*[operands[i] for i in derivative.reads])
        is_cut = (dy == 0) | (slopes == 0) if formula.is_piecewise else dy == 0
        result = np.where(is_cut, 0, dy * slopes.conjugate())
    return np.asarray(result if dtype.kind == "c" else result.real, dtype)
