"""The bias and the activation: within a kernel, or as a pass of their own."""

from typing import Any

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.cuda import activate
from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._types import Array, DType


def epilogue_template(epilogue: Epilogue, dtype: DType, out: DType) -> dict[str, Any]:
    return {"T": dtype, "Out": out, "Function": functor(epilogue.activation.formula)}


def epilogue_values(epilogue: Epilogue) -> dict[str, Any]:
    return {"first": epilogue.activation.first, "second": epilogue.activation.second}


def finish(sums: Array, epilogue: Epilogue, output: Array) -> None:
    """`sums` are of the compute type, and are overwritten. A real output takes their real part."""
    if (bias := epilogue.bias) is not None:
        memory.assign(addend := device_of(bias).empty(bias.shape, sums.dtype), bias)
        dense.add(as_pairs(addend.reshape(-1, *[1] * (sums.ndim - 2))), as_pairs(sums))
    if sums.dtype.kind == "c" and output.dtype.kind != "c":
        sums = as_pairs(sums)[..., 0]
    if not epilogue.activation.is_identity:
        activate(epilogue.activation, sums, None, output)
    elif sums.dtype == output.dtype:
        dense.copy(as_pairs(sums), as_pairs(output))
    else:
        memory.assign(output, sums)
