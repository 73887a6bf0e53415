"""Layer and RMS norm: the slices are rows or columns, and the parameters go by position."""

from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.reduce import ReduceKernel, arrange
from cupy_kernels._blocks.reduce.launch import can_sum_by_position
from cupy_kernels._blocks.reduce.problem import ReduceShape
from cupy_kernels._ops.norm.cuda import kernels
from cupy_kernels._ops.norm.cuda.kernels import AffineKind, NormKernels, SumsShape
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._runtime import recording
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.fusion import launch
from cupy_kernels._types import Array, compute_dtype

_PARAMETER_SUMS = ReduceKernel(
    "norm/parameter_sums.cu", "norm_parameter_sums", kernels.BACKWARD_SUMS
)


class _Layout(NamedTuple):
    """The axis orders of x, of the parameters and of the statistics, whose last axis is a pair."""

    slices: ReduceShape
    order: list[int]
    parameter_order: list[int]
    statistics_order: list[int]

    @classmethod
    def of(cls, problem: Norm, x: Array) -> "_Layout":
        order, slices = arrange(x.shape, problem.axes, dense.order_of(x))
        if slices.runs > 1 and slices.run > 1:
            reduced_last = sorted(order, key=problem.axes.__contains__)
            order, slices = arrange(x.shape, problem.axes, reduced_last)
        kept = [axis for axis in range(x.ndim) if axis not in problem.axes]
        reduced, others = ([of.index(a) for a in order if a in of] for of in (problem.axes, kept))
        return cls(slices, order, reduced, [*others, len(kept)])

    def kernels(self, problem: Norm, affine: Affine) -> NormKernels:
        affine = kernels.in_one_dtype(affine, self.parameter_order)
        length = self.slices.runs * self.slices.run
        return NormKernels(problem, affine, AffineKind.PER_POSITION, length)


def normalize(problem: Norm, x: Array, affine: Affine, y: Array | None, saves: bool) -> Array:
    layout, statistics = _Layout.of(problem, x), None
    if saves:
        shape = *(size for axis, size in enumerate(x.shape) if axis not in problem.axes), 2
        statistics = dense.empty(x, shape, compute_dtype(x.dtype), layout.statistics_order)
    work, x = layout.kernels(problem, affine), dense.read(x, layout.order)
    with dense.written(y, layout.order) as result:
        work.forward(kernels.FORWARD, layout.slices, x, result, statistics)
    return statistics


def _parameter_sums(slices: ReduceShape, x: Array, dy: Array, statistics: Array) -> Array:
    """In a pass of their own."""
    positions = slices.runs * slices.run
    outer, inner = (slices.middle, 1) if slices.runs == 1 else (slices.outer, slices.middle)
    _, across = arrange((outer, positions, inner), {0, 2}, range(3))
    sums = kernels.empty_sums(x, 1, positions)
    values = {"sums_shape": SumsShape.of(sums), "positions": Divisor.of(positions)}
    _PARAMETER_SUMS.run(across, [x, dy], [], statistics, sums, **values)
    return sums


def backward(
    problem: Norm, dy: Array, x: Array, affine: Affine, statistics: Array, dx: Array, sums: Affine
) -> None:
    layout = _Layout.of(problem, x)
    traits = kernels.BACKWARD
    if problem.addend is not None:
        problem = problem._replace(addend=dense.read_aligned(problem.addend, layout.order))
        traits = traits._replace(inputs=3, apply_inputs=1)
    slices, work = layout.slices, layout.kernels(problem, affine._replace(bias=None))
    x, dy = dense.read(x, layout.order), dense.read(dy, layout.order)
    statistics = dense.read(statistics, layout.statistics_order)
    recording.allow(scratch_bytes=x.nbytes)
    with (
        dense.written(dx, layout.order) as result,
        dense.written(sums.weight, layout.parameter_order) as dweight,
        dense.written(sums.bias, layout.parameter_order) as dbias,
    ):
        has_sums, arrays = dweight is not None or dbias is not None, (x, dy, result)
        fused = traits._replace(position_reals=1 + problem.is_centered)
        if has_sums and can_sum_by_position(slices, fused, *arrays):
            partials = work.backward(fused, slices, arrays, statistics)
        else:
            partials = _parameter_sums(slices, x, dy, statistics) if has_sums else None
            if result is not None:
                work.backward(traits, slices, arrays, statistics)
        launch(device_of(x), *kernels.reductions(partials, Affine(dweight, dbias)))
