"""Activations and dropouts on the GPU."""

from math import gcd, prod

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations import kernel
from cupy_kernels._blocks.activations.kernel import functor, seed_arguments
from cupy_kernels._blocks.activations.problem import Activation, Blend
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.elementwise import THREADS
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import INT32, Array

# In one word of a relu's mask.
MASK_ELEMENTS = 16


def _has_quads_of_pixels(problem: Activation, x: Array, *others: Array | None) -> bool:
    if problem.seed is None or x.ndim < 3 or x.size == 0 or x.shape[1] == 1:
        return False
    order = dense.channels_last(x)
    is_last = all(array is None or dense.is_dense(array, order) for array in (x, *others))
    return is_last and prod(x.shape[2:]) % 4 == problem.first_draw % 4 == 0


def activation(
    problem: Activation, stage: Pass, blend: Blend, x: Array, dy: Array | None, out: Array
) -> None:
    """`x` broadcasts to `out`, unless there are random numbers. `out` may be the very same view
    as an input.
    """
    is_plain = blend.alpha is None and blend.beta is None
    if not (is_plain and _has_quads_of_pixels(problem, x, dy, out)):
        kernel.launch(problem, stage, blend, x, dy, out)
        return
    stream, seed_array = seed_arguments(problem.draws)
    width = gcd(x.shape[1], dense.widest_pack(x, dy, out))
    Kernel(
        "common/elementwise/channels_last.cu",
        "random_channels_last",
        THREADS,
        Function=functor(problem.formula),
        T=x.dtype,
        Index=index_type(x.size),
        kWidth=width,
        kGradient=stage is Pass.GRADIENT,
    ).bind(
        device_of(x),
        ceil_div(count := x.size // (4 * width), THREADS),
        THREADS,
        count=count,
        packs=Divisor.of(x.shape[1] // width),
        quads=Divisor.of(prod(x.shape[2:]) // 4),
        first=problem.first,
        second=problem.second,
        seed=stream.seed,
        first_block=stream.start // 4,
    )(x, dy, out, seed_array)


def activate(
    function: Activation,
    accumulators: Array,
    dy: Array | None,
    out: Array,
    residual: Array | None = None,
) -> None:
    """The activation of `accumulators + residual`, or else `dy` times its slope there.

    The accumulators are of the compute type, unless they are the result of a relu.
    """
    stream, seed_array = seed_arguments(function.draws)
    # Random numbers go by the C-order index.
    order = dense.order_of(accumulators) if function.seed is None else None
    accumulators, residual, dy = (dense.read(a, order) for a in (accumulators, residual, dy))
    with dense.written(out, order) as result:
        widths = dense.widest_pack(accumulators), dense.widest_pack(residual, dy, result)
        width = gcd(out.size, *widths)
        Kernel(
            "common/elementwise/from_accumulators.cu",
            "activate_accumulators",
            THREADS,
            T=out.dtype,
            Accumulator=accumulators.dtype,
            Function=functor(function.formula),
            kRandom=function.seed is not None,
            kGradient=dy is not None,
            kWidth=width,
        ).bind(
            device_of(out),
            ceil_div(out.size // width, THREADS),
            THREADS,
            size=out.size,
            first=function.first,
            second=function.second,
            stream=stream,
        )(accumulators, residual, dy, result, seed_array)


def _launch_mask(source: Array, dest: Array | None, mask: Array) -> None:
    width = PACK_BYTES // source.itemsize
    Kernel(
        "common/elementwise/relu_mask.cu",
        "relu_mask",
        THREADS,
        T=source.dtype,
        kAligned=gcd(source.size, dense.widest_pack(source, dest)) == width,
        kApply=dest is not None,
    ).bind(device_of(source), mask.size // THREADS, THREADS, size=source.size)(source, dest, mask)


def relu_mask(y: Array, channels_last: bool) -> Array:
    """Two bits an element, for y > 0 and for NaN, in C order or channels-last."""
    words = ceil_div(y.size, MASK_ELEMENTS * THREADS) * THREADS
    mask = device_of(y).empty((words,), INT32)
    _launch_mask(dense.read(y, dense.channels_last(y) if channels_last else None), None, mask)
    return mask


def relu_gradient(mask: Array, channels_last: bool, dy: Array, out: Array) -> None:
    order = dense.channels_last(dy) if channels_last else None
    with dense.written(out, order) as result:
        _launch_mask(dense.read(dy, order), result, mask)
