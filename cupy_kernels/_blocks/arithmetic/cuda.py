"""The host's side of kernels_cu/common/arithmetic/arithmetic.cu."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._types import FLOAT32, FLOAT64, Array

OPERANDS = 4


class Numbers(NamedTuple):
    re: Sequence[float]
    im: Sequence[float]


NO_NUMBERS = Numbers((0,) * OPERANDS, (0,) * OPERANDS)


def evaluate(
    name: str,
    slope: int | None,
    out: Array,
    arrays: Sequence[Array | None],
    numbers: Numbers = NO_NUMBERS,
    *,
    is_complex: bool = False,
) -> None:
    """The value, or the gradient of the operand at `slope`. Then the fourth operand is dy.

    Aligned arrays broadcast to `out`, which may be one of them. `numbers` stand in for the Nones.
    It computes in complex numbers if an array has them, or if it `is_complex`.
    """
    arrays = [*arrays, *[None] * (OPERANDS - len(arrays))]
    dtypes = [out.dtype if array is None else array.dtype for array in (out, *arrays)]
    value = FLOAT64 if any(dtype.char in "dD" for dtype in dtypes) else FLOAT32
    if is_complex or any(dtype.kind == "c" for dtype in dtypes):
        value = np.result_type(value, 1j)
    template = (
        # A half result needs less precision.
        ("T", out.dtype if out.itemsize == 2 and value == FLOAT32 else value),
        ("Formula", f"formula::{functor(name)}"),
        *zip(("Out", "A", "B", "C", "D"), dtypes, strict=True),
        ("kResult", 0 if slope is None else 1 + slope),
        ("kArrays", sum((array is not None) << i for i, array in enumerate(arrays))),
    )
    kernel = ElementwiseKernel("common/arithmetic/arithmetic.cu", "arithmetic", template)
    kernel.run((out, *arrays), numbers=numbers)
