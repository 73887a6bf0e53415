"""A convolution as a 1x1 one with a channel for each tap, and a sum of those channels, shifted.

An implicit GEMM reads its input once for each tap, and a strided dgrad takes a GEMM for each phase.
This reads the input once, in one GEMM. It pays with few output channels, or with a wide stride.
"""

from collections.abc import Callable
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.window import WindowAxis, in_three_axes
from cupy_kernels._ops.conv.cuda.axis import ConvAxis
from cupy_kernels._ops.conv.cuda.views import THREADS, View
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, Shape, compute_dtype

# A strided dgrad with more phases than this would take many small launches.
MAX_PHASES = 32
# The most windows that may overlap in such a dgrad. The columns are that many times the output.
MAX_OVERLAP = 8
# For each SM.
MIN_THIN_PIXELS = 256


class Col2imParams(NamedTuple):
    axes: list[ConvAxis]
    dilations: list[Divisor]
    output_sizes: list[Divisor]
    channels: Divisor
    size: int
    column_strides: Shape
    output_strides: Shape


def pays(problem: Convolution, input: Array, output: Array) -> bool:
    inputs, outputs = input.shape[1] // problem.groups, output.shape[1] // problem.groups
    if problem.algo != "auto" or problem.taps == 1 or inputs < 8:
        return False
    if problem.is_transposed and problem.phases > MAX_PHASES:
        return problem.taps <= MAX_OVERLAP * problem.phases
    # The depthwise kernels take thin layers in C order.
    return bool(
        dense.image_order(input)[-1] == 1
        and 4 * problem.taps * outputs <= inputs * input.itemsize
        and output.size // output.shape[1] >= MIN_THIN_PIXELS * device_of(input).sm_count
    )


def _pointwise_weights(problem: Convolution, w: Array) -> Array:
    """(group, output channel and tap, input channel), as the weights of a 1x1 convolution."""
    grouped = w.reshape(problem.groups, len(w) // problem.groups, *w.shape[1:])
    inputs, outputs = (1, 2) if problem.is_transposed else (2, 1)
    taps_first = dense.read(grouped.transpose(0, outputs, *range(3, w.ndim + 1), inputs))
    return taps_first.reshape(-1, grouped.shape[inputs], *[1] * len(problem.axes))


def _strides(images: Array) -> Shape:
    image, _, *others = View.of_images(images, 1).strides
    return image, *others


def convolve(
    problem: Convolution,
    input: Array,
    w: Array,
    epilogue: Epilogue,
    output: Array,
    multiply: Callable[[Convolution, Array, Array, Epilogue, Array], None],
) -> None:
    """`multiply` runs the 1x1 convolution."""
    shape = len(input), output.shape[1] * problem.taps, *input.shape[2:]
    # Neighbouring outputs read neighbouring taps where the stride is wide, and else pixels.
    is_wide = problem.is_transposed and problem.axes[-1].stride > 1
    order = dense.channels_last(input) if is_wide else range(input.ndim)
    columns = dense.empty(input, shape, compute_dtype(input.dtype), order)
    axes = tuple(WindowAxis(size, 1, 1, 1, 0, 0, size) for size in input.shape[2:])
    pointwise = Convolution(axes, problem.groups, problem.algo, problem.tf32)
    multiply(pointwise, input, _pointwise_weights(problem, w), Epilogue(), columns)

    axes = in_three_axes(problem.axes)
    params = Col2imParams(
        [ConvAxis.of(axis, problem.is_transposed) for axis in axes],
        [Divisor.of(axis.dilation) for axis in axes],
        list(map(Divisor.of, (1, 1, *output.shape[2:])[-3:])),
        Divisor.of(output.shape[1]),
        output.size,
        _strides(columns),
        _strides(output),
    )
    reach = (axis.low + axis.size + axis.high + axis.span + axis.stride for axis in axes)
    Kernel(
        "conv/col2im.cu",
        "col2im",
        THREADS,
        **epilogue.template(input.dtype, output.dtype),
        Index=index_type(max(columns.size, View.of_images(output, 1).span, *reach)),
        kTransposed=problem.is_transposed,
    ).bind(
        device_of(output),
        ceil_div(output.size, THREADS),
        THREADS,
        params=params,
        **epilogue.values,
    )(columns, epilogue.bias, output)
