"""Each axis's weights as a banded matrix on the GPU. See kernels_cu/resize/tables.cu."""

from itertools import accumulate
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.resize.cuda.axes import AxisScale, three_axes
from cupy_kernels._ops.resize.problem import Resize
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import FLOAT64, Array, DType

THREADS = 128


class BandTable(NamedTuple):
    targets: Divisor
    taps: int
    first_band: int
    first_weight: int


class FilterAxis(NamedTuple):
    scale: AxisScale
    width: int
    below: int
    above: int
    first_total: int
    table: BandTable


class FilterParams(NamedTuple):
    axes: list[FilterAxis]
    sharpness: float
    radius: int


class Tables(NamedTuple):
    axes: list[BandTable]
    bands: Array
    weights: Array


def _params(problem: Resize, is_backward: bool) -> FilterParams:
    axes, described, bands, weights = three_axes(problem), [], 0, 0
    for axis, total in zip(axes, accumulate((a.outputs for a in axes), initial=0), strict=False):
        reach = problem.reach(axis)
        targets, sources = (
            (axis.inputs, axis.outputs) if is_backward else (axis.outputs, axis.inputs)
        )
        taps = min(sum(reach) // (axis.step if is_backward else axis.unit) + 1, sources)
        table = BandTable(Divisor.of(targets), taps, bands, weights)
        described.append(FilterAxis(AxisScale.of(axis), axis.width, *reach, total, table))
        bands, weights = bands + targets, weights + taps * targets
    return FilterParams(described, problem.sharpness, int(problem.filter))


def tables_of(
    device: Device, problem: Resize, is_backward: bool, real: DType, index: DType
) -> Tables:
    params, totals = _params(problem, is_backward), None
    if problem.antialias:
        totals = device.empty((sum(axis.outputs for axis in three_axes(problem)),), FLOAT64)
        kernel = Kernel("resize/tables.cu", "resize_totals", THREADS)
        blocks = ceil_div(32 * len(totals), THREADS)
        kernel.bind(device, blocks, THREADS, params=params, count=len(totals))(totals)
    targets, taps, first_band, first_weight = params.axes[-1].table
    bands = device.empty((first_band + targets.value, 2), index)
    weights = device.empty((first_weight + taps * targets.value,), real)
    kernel = Kernel(
        "resize/tables.cu", "resize_tables", THREADS, Real=real, Index=index, kBackward=is_backward
    )
    blocks = ceil_div(len(weights), THREADS)
    kernel.bind(device, blocks, THREADS, params=params, count=len(weights))(totals, bands, weights)
    return Tables([axis.table for axis in params.axes], bands, weights)
