"""The activation after a convolution: as other kernels are told of it, and on its own."""

from math import gcd
from typing import Any

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.elementwise.kernels import functor, seed_arguments
from cupy_kernels._ops.conv.cuda.views import THREADS
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType


def epilogue_template(epilogue: Epilogue, dtype: DType, out: DType) -> dict[str, Any]:
    return {"T": dtype, "Out": out, "Function": functor(epilogue.activation.formula)}


def epilogue_values(epilogue: Epilogue) -> dict[str, Any]:
    return {"first": epilogue.activation.first, "second": epilogue.activation.second}


def activate(function: Activation, sums: Array, dy: Array | None, out: Array) -> None:
    """The activation of `sums`, or else `dy` times its slope there.

    `sums` are of the compute type, unless they are the result of a relu.
    """
    stream, seed_array = seed_arguments(function.draws)
    # Random numbers go by the C-order index.
    order = dense.order_of(sums) if function.draws is None else None
    sums, dy = dense.read(sums, order), dense.read(dy, order)
    with dense.written(out, order) as result:
        width = gcd(out.size, dense.widest_pack(sums), dense.widest_pack(dy, result))
        kernel = Kernel(
            "conv/activate.cu",
            "conv_activate",
            THREADS,
            T=out.dtype,
            Sum=sums.dtype,
            Function=functor(function.formula),
            kRandom=function.draws is not None,
            kSlope=dy is not None,
            kWidth=width,
        )
        kernel.bind(
            device_of(out),
            ceil_div(out.size // width, THREADS),
            THREADS,
            size=out.size,
            first=function.first,
            second=function.second,
            stream=stream,
        )(sums, dy, result, seed_array)
