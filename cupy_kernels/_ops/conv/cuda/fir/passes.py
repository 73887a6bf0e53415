"""The three passes of a convolution, each as one launch of kernels_cu/conv/fir/fir.cu."""

from contextlib import ExitStack
from enum import IntEnum
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.boundary.problem import ZEROS
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._blocks.reduce import sum_over
from cupy_kernels._blocks.window import UNIT_AXIS, WindowAxis, in_three_axes
from cupy_kernels._ops.conv.cuda.epilogue import finish
from cupy_kernels._ops.conv.cuda.fir import heuristics
from cupy_kernels._ops.conv.cuda.fir.heuristics import FirPlan, FirProblem
from cupy_kernels._ops.conv.cuda.fir.params import OFFSET_AXIS, FirMode, Operand, params_of
from cupy_kernels._ops.conv.cuda.fir.polyphase import ConvPass, Mode
from cupy_kernels._ops.conv.cuda.fir.tiling import THREADS
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._ops.conv.problem import Convolution, value_dtype
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.kernel import MAX_BLOCKS, Kernel
from cupy_kernels._types import Array, DType, compute_dtype


class FirSummation(IntEnum):
    ALL_TAPS = 0
    FOOTPRINT = 1
    IN_ORDER = 2


class FirConstants(NamedTuple):
    fill: tuple[float, float]
    filter_sign: float
    result_sign: float


class _Correlation(NamedTuple):
    """One pass. A sign of -1 conjugates the filter or the result."""

    conv: Convolution
    kind: ConvPass
    signal: Array
    filter: Array
    value: DType
    filter_sign: int
    result_sign: int = 1

    def _views(self, result: Array) -> list[View]:
        """Of the images that are read, the weights and the other images, whatever their roles."""
        groups, arrays = self.conv.groups, (self.filter, result)
        w, y = arrays[::-1] if self.kind is ConvPass.WGRAD else arrays
        weights = View.of_weights(w, groups, self.kind is ConvPass.DGRAD)
        return [View.of_images(self.signal, groups), weights, View.of_images(y, groups)]

    def layout(
        self, result: Array
    ) -> tuple[tuple[WindowAxis, ...], list[Operand], list[FirMode], list[FirMode]]:
        """The axes, the operands, and the modes of the result's planes and of their sums."""
        x, w, y = views = self._views(result)
        image = Mode(x.shape[0], x.strides[0], 0, y.strides[0])
        group = Mode(x.shape[1], x.strides[1], w.strides[0], y.strides[1])
        output = Mode(y.channels, 0, w.strides[1], y.strides[2])
        input = Mode(x.channels, x.strides[2], w.strides[2], 0)
        axes = in_three_axes(self.conv.axes)
        operands = [Operand(view.array, view.shape[3:], view.strides[3:]) for view in views]
        if axes[0] == UNIT_AXIS:
            # The batch becomes an axis with one tap, so that a tile can span many short signals.
            count = image.extent
            axes = UNIT_AXIS._replace(size=count, outputs=count), *axes[1:]
            operands = [
                Operand(o.array, (size, *o.sizes[1:]), (stride, *o.strides[1:]))
                for o, size, stride in zip(operands, (count, 1, count), image[1:], strict=True)
            ]
            image = Mode()
        if self.kind is not ConvPass.WGRAD:
            planes = [(image, 0), (group, y.channels), (output, 1)]
            modes = [FirMode.of(OFFSET_AXIS, *pair) for pair in planes]
            return axes, operands, modes, [FirMode.of(OFFSET_AXIS, input)]
        modes = [
            FirMode.of(OFFSET_AXIS, mode._replace(filter=mode.result, result=mode.filter))
            for mode in (image, group, output, input)
        ]
        return axes, [operands[0], operands[2], operands[1]], modes[1:], modes[:1]

    def plan(self, result: Array) -> FirPlan:
        axes, operands, planes, summed = self.layout(result)
        signal_strides, _, result_strides = (
            tuple(stride * operand.array.itemsize for stride in operand.strides)
            for operand in operands
        )
        problem = FirProblem(
            self.kind,
            axes,
            signal_strides,
            result_strides,
            prod(mode.extent.value for mode in planes),
            prod(mode.extent.value for mode in summed),
            result.size,
            self.value.itemsize,
            in_order=result.dtype.kind in "biu",
        )
        return heuristics.choose(problem, device_of(result))

    def launch(self, plan: FirPlan, epilogue: Epilogue, result: Array) -> None:
        """With split-K, the other slices follow `result` in memory."""
        is_dgrad, is_wgrad = self.kind is ConvPass.DGRAD, self.kind is ConvPass.WGRAD
        extension, tiling = ZEROS if is_dgrad else self.conv.extension, plan.tiling
        params = params_of(plan, *self.layout(result)[1:], extension, result.size, is_dgrad)
        if params.blocks > MAX_BLOCKS:
            raise ValueError(f"conv: a launch takes up to {MAX_BLOCKS} blocks, not {params.blocks}")
        summation = FirSummation(self.conv.has_footprint and not is_wgrad)
        summation = FirSummation.IN_ORDER if tiling.problem.in_order else summation
        bias, real = dense.read(epilogue.bias), compute_dtype(self.value)
        kernel = Kernel(
            "conv/fir/fir.cu",
            "conv_fir",
            THREADS,
            heuristics.OCCUPANCY,
            fuses=summation is not FirSummation.IN_ORDER,
            Signal=self.signal.dtype,
            Filter=self.filter.dtype,
            Bias=(self.filter if bias is None else bias).dtype,
            Result=result.dtype,
            Value=self.value,
            Index=params.index_type,
            Function=functor(epilogue.activation.formula),
            T=real if epilogue.activation.is_identity else result.dtype,
            kPacks=tiling.run_packs,
            kSummation=int(summation),
        )
        fill = complex(extension.value)
        kernel.bind(
            device_of(result),
            params.blocks,
            THREADS,
            tiling.shared_values * self.value.itemsize,
            params=params,
            constants=FirConstants((fill.real, fill.imag), self.filter_sign, self.result_sign),
            **epilogue.values,
        )(self.signal, self.filter, bias, result)

    def run(self, epilogue: Epilogue, result: Array) -> None:
        plan = self.plan(result)
        has_gaps = any(axis.has_gaps for axis in plan.axes)
        is_fused = epilogue.residual is None and not has_gaps
        if plan.slices == 1 and (epilogue.is_plain or is_fused):
            if has_gaps:
                memory.fill(result, 0)
            self.launch(plan, epilogue, result)
            return
        empty = device_of(result).empty
        workspace = empty((plan.slices, *result.shape), self.value)
        if has_gaps:
            memory.fill(workspace, 0)
        self.launch(plan, Epilogue(), sums := workspace[0])
        if plan.slices > 1:
            is_final = (
                epilogue.is_plain and result.dtype == self.value and result.flags.c_contiguous
            )
            sums = result if is_final else empty(result.shape, self.value)
            slices = as_pairs(workspace).reshape(plan.slices, -1)
            sum_over(slices, {0}, [0, 1], as_pairs(sums).reshape(-1))
        if sums is not result:
            finish(sums, epilogue, result)


def _is_interleaved(images: Array) -> bool:
    """Whether each pixel of a plane has a sector to itself, so that a transposing copy pays."""
    channel_bytes = images.shape[1] * images.itemsize
    return bool(dense.image_order(images)[-1] == 1 and channel_bytes >= heuristics.SECTOR_BYTES)


def _read(images: Array) -> Array:
    return dense.read(images) if _is_interleaved(images) else images


def convolve(conv: Convolution, input: Array, w: Array, epilogue: Epilogue, output: Array) -> bool:
    kind = ConvPass.DGRAD if conv.is_transposed else ConvPass.FPROP
    sign = -1 if conv.conjugates else 1
    w = w if conv.has_footprint else dense.rounded(w, input.dtype)
    work = _Correlation(conv, kind, _read(input), w, value_dtype(input, output, w), sign)
    with ExitStack() as stack:
        result = stack.enter_context(dense.written(output)) if _is_interleaved(output) else output
        work.run(epilogue, result)
    return True


def weight_gradient(conv: Convolution, dy: Array, x: Array, dw: Array) -> bool:
    value, x, dy = value_dtype(x, dy, dw), _read(x), _read(dy)
    if conv.is_transposed:
        work = _Correlation(conv, ConvPass.WGRAD, dy, x, value, filter_sign=-1)
    else:
        # The sum of conj(x) * dy is the conjugate of that of x * conj(dy).
        work = _Correlation(conv, ConvPass.WGRAD, x, dy, value, filter_sign=-1, result_sign=-1)
    work.run(Epilogue(), dw)
    return True
