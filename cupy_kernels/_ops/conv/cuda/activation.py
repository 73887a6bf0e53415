"""How a kernel is told of the activation in its epilogue."""

from typing import Any

from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._types import DType


def epilogue_template(epilogue: Epilogue, dtype: DType, out: DType) -> dict[str, Any]:
    return {"T": dtype, "Out": out, "Function": functor(epilogue.activation.formula)}


def epilogue_values(epilogue: Epilogue) -> dict[str, Any]:
    return {"first": epilogue.activation.first, "second": epilogue.activation.second}
