"""The kernels of kernels_cu/conv/direct.cu, which take every problem."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.conv.cuda import relayout
from cupy_kernels._ops.conv.cuda.activation import epilogue_template, epilogue_values
from cupy_kernels._ops.conv.cuda.geometry import Slide
from cupy_kernels._ops.conv.cuda.partials import PartShape
from cupy_kernels._ops.conv.cuda.views import THREADS, Strides, View
from cupy_kernels._ops.conv.problem import Convolution, Epilogue
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, Shape

# Enough to fill a multiprocessor several times, and the fewest pixels that are worth one.
WARPS = 256
LEAST_PART = 1024


class Extents(NamedTuple):
    size: int
    axes: list[Divisor]

    @classmethod
    def of(cls, shape: Shape) -> "Extents":
        return cls(prod(shape), list(map(Divisor.of, shape)))


class Direct(NamedTuple):
    slides: list[Slide]
    targets: Extents
    weights: Extents
    source_strides: Strides
    target_strides: Strides
    weight_strides: Strides

    @classmethod
    def of(cls, problem: Convolution, source: View, target: View, weights: View) -> "Direct":
        return cls(
            [Slide.of(axis, problem.is_transposed) for axis in problem.axes],
            Extents.of(target.shape),
            Extents.of(weights.shape),
            source.strides,
            target.strides,
            weights.strides,
        )


def convolve(
    problem: Convolution, source: Array, w: Array, epilogue: Epilogue, target: Array
) -> bool:
    images = (View.of_images(array, problem.groups) for array in (source, target))
    weights = View.of_weights(w, problem.groups, problem.is_transposed)
    template = epilogue_template(epilogue, source.dtype, target.dtype)
    kernel = Kernel(
        "conv/direct.cu", "conv_direct", THREADS, **template, kTransposed=problem.is_transposed
    )
    kernel.bind(
        device_of(target),
        ceil_div(target.size, THREADS),
        THREADS,
        direct=Direct.of(problem, next(images), next(images), weights),
        **epilogue_values(epilogue),
    )(source, w, epilogue.bias, target)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    device, outputs = device_of(dw), View.of_images(dy, problem.groups)
    outputs = outputs._replace(shape=(len(dy), 1, 1, *outputs.shape[3:]))
    pixels, weights = prod(outputs.shape), View.of_weights(dw, problem.groups)
    parts = max(1, min(WARPS * device.sm_count // dw.size, pixels // LEAST_PART))
    partials = relayout.partial_sums(weights, parts)
    unpadded = partials._replace(shape=weights.shape)
    Kernel("conv/direct.cu", "conv_direct_weights", THREADS, T=dw.dtype).bind(
        device,
        ceil_div(32 * parts * dw.size, THREADS),
        THREADS,
        direct=Direct.of(problem, View.of_images(x, problem.groups), outputs, unpadded),
        parts=parts,
        part_length=ceil_div(pixels, parts),
        part_shape=PartShape.of(partials, weights),
    )(x, dy, partials.array)
    relayout.sum_parts(partials, Epilogue(), weights)
    return True
