"""The kernels of kernels_cu/conv/direct.cu, which take every problem."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._ops.conv.cuda import partials
from cupy_kernels._ops.conv.cuda.axis import ConvAxis
from cupy_kernels._ops.conv.cuda.epilogue import without_residual
from cupy_kernels._ops.conv.cuda.partials import SliceShape
from cupy_kernels._ops.conv.cuda.views import THREADS, View, ViewStrides
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, Shape

# wgrad aims at this many warps for each SM, and gives each at least this many pixels.
WARPS = 256
MIN_SLICE_K = 1024


class ViewShape(NamedTuple):
    size: int
    extents: list[Divisor]

    @classmethod
    def of(cls, shape: Shape) -> "ViewShape":
        return cls(prod(shape), list(map(Divisor.of, shape)))


class DirectParams(NamedTuple):
    axes: list[ConvAxis]
    output_shape: ViewShape
    weight_shape: ViewShape
    input_strides: ViewStrides
    output_strides: ViewStrides
    weight_strides: ViewStrides

    @classmethod
    def of(cls, problem: Convolution, input: View, output: View, weights: View) -> "DirectParams":
        return cls(
            [ConvAxis.of(axis, problem.is_transposed) for axis in problem.axes],
            ViewShape.of(output.shape),
            ViewShape.of(weights.shape),
            input.kernel_strides,
            output.kernel_strides,
            weights.kernel_strides,
        )


def convolve(
    problem: Convolution, input: Array, w: Array, epilogue: Epilogue, output: Array
) -> bool:
    w = dense.rounded(w, input.dtype)
    weights = View.of_weights(w, problem.groups, problem.is_transposed)
    with without_residual(epilogue, output) as (epilogue, output):
        images = (View.of_images(array, problem.groups) for array in (input, output))
        template = epilogue.template(input.dtype, output.dtype)
        Kernel(
            "conv/direct.cu", "conv_direct", THREADS, **template, kTransposed=problem.is_transposed
        ).bind(
            device_of(output),
            ceil_div(output.size, THREADS),
            THREADS,
            params=DirectParams.of(problem, next(images), next(images), weights),
            **epilogue.values,
        )(input, w, epilogue.bias, output)
    return True


def weight_gradient(problem: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    device, outputs = device_of(dw), View.of_images(dy, problem.groups)
    outputs = outputs._replace(shape=(len(dy), 1, 1, *outputs.shape[3:]))
    pixels, weights = prod(outputs.shape), View.of_weights(dw, problem.groups)
    slices = max(1, min(WARPS * device.sm_count // dw.size, pixels // MIN_SLICE_K))
    workspace = split_k.empty_workspace(weights.matrices, slices)
    unpadded = weights.view_of(workspace)._replace(shape=weights.shape)
    Kernel("conv/direct.cu", "conv_direct_wgrad", THREADS, T=x.dtype).bind(
        device,
        ceil_div(32 * slices * dw.size, THREADS),
        THREADS,
        params=DirectParams.of(problem, View.of_images(x, problem.groups), outputs, unpadded),
        slices=slices,
        slice_k=ceil_div(pixels, slices),
        slice_shape=SliceShape.of(workspace, weights),
    )(x, dy, workspace.array)
    partials.reduce(workspace, Epilogue(), weights)
    return True
