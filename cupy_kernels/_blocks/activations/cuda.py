"""Activations and dropouts on the GPU. `out` may be the very same view as an input."""

from math import gcd, prod

from cupy_kernels._blocks import dense, elementwise
from cupy_kernels._blocks.activations.problem import Activation, Blend, Pass
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.elementwise.kernels import THREADS, functor, seed_arguments
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array


def _has_quads_of_pixels(problem: Activation, x: Array, *others: Array | None) -> bool:
    if problem.draws is None or x.ndim < 3 or x.size == 0 or x.shape[1] == 1:
        return False
    order = dense.channels_last(x)
    is_last = all(array is None or dense.is_dense(array, order) for array in (x, *others))
    return is_last and prod(x.shape[2:]) % 4 == problem.draws.first % 4 == 0


def activation(
    problem: Activation, stage: Pass, blend: Blend, x: Array, dy: Array | None, out: Array
) -> None:
    """`x` broadcasts to `out`, unless there are random numbers."""
    if blend != Blend() or not _has_quads_of_pixels(problem, x, dy, out):
        elementwise.activation(problem, stage, blend, x, dy, out)
        return
    stream, seed_array = seed_arguments(problem.draws)
    width = gcd(x.shape[1], dense.widest_pack(x, dy, out))
    kernel = Kernel(
        "common/elementwise/channels_last.cu",
        "random_channels_last",
        THREADS,
        Function=functor(problem.formula),
        T=x.dtype,
        Index=index_type(x.size),
        kWidth=width,
        kSlope=stage is Pass.SLOPE,
    )
    kernel.bind_some(
        device_of(x),
        ceil_div(count := x.size // (4 * width), THREADS),
        THREADS,
        0,
        count=count,
        packs=Divisor.of(x.shape[1] // width),
        quads=Divisor.of(prod(x.shape[2:]) // 4),
        first=problem.first,
        second=problem.second,
        first_block=stream.start // 4,
    )(x, dy, out, seed_array, seed=stream.seed)


def dropout(problem: Activation, x: Array, out: Array) -> None:
    activation(problem, Pass.VALUE, Blend(), x, None, out)
