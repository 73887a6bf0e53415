"""Gated linear units on the GPU."""

from math import gcd, prod

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.kernel import functor, seed_arguments
from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.elementwise import THREADS
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array


def glu(gate: Activation, axis: int, x: Array, dy: Array | None, out: Array) -> None:
    """Writes y, or with `dy` the gradient."""
    stream, seed_array = seed_arguments(gate.draws)
    # Random numbers go by the C-order index.
    order = dense.order_of(x) if gate.seed is None else list(range(x.ndim))
    inner = prod(x.shape[a] for a in order[order.index(axis) :]) // 2
    x, dy = dense.read(x, order), dense.read(dy, order)
    with dense.written(out, order) as result:
        width = gcd(inner, dense.widest_pack(x, dy, result))
        Kernel(
            "glu/glu.cu",
            "glu",
            THREADS,
            T=x.dtype,
            Index=index_type(x.size),
            Function=functor(gate.formula),
            kRandom=gate.seed is not None,
            kGradient=dy is not None,
            kWidth=width,
        ).bind(
            device_of(x),
            ceil_div(x.size // 2 // width, THREADS),
            THREADS,
            size=x.size // 2,
            inner=Divisor.of(inner),
            first=gate.first,
            second=gate.second,
            stream=stream,
        )(x, dy, result, seed_array)
