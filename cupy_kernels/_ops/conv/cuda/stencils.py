"""The host's side of kernels_cu/conv/stencil.cuh."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, index_type
from cupy_kernels._blocks.window import UNIT_AXIS, WindowAxis
from cupy_kernels._ops.conv.cuda import units
from cupy_kernels._ops.conv.cuda.geometry import Slide
from cupy_kernels._ops.conv.cuda.views import Strides, View
from cupy_kernels._ops.conv.problem import Convolution
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Array, DType


class Image(NamedTuple):
    strides: Strides
    rows: int
    cols: int


class Stencil(NamedTuple):
    source: Image
    target: Image
    depth: Slide
    source_channels: int
    target_chunks: Divisor
    units: Divisor
    tiles: list[Divisor]
    count: int  # type: ignore[assignment]


class Plan(NamedTuple):
    """With `is_upright`, the rows of a large 2-D window are walked as its depth, not unrolled."""

    job: units.Job
    unit: units.Unit
    depth: WindowAxis
    is_upright: bool

    def turned(self, view: View) -> View:
        return view.swapped(3, 4) if self.is_upright else view

    def stencil(self, source: Array, target: Array) -> Stencil:
        job, unit = self.job, self.unit
        views = [self.turned(View.of_images(array, job.groups)) for array in (source, target)]
        tiles = views[1].shape[3], *job.tiles(unit)
        return Stencil(
            Image(views[0].strides, *views[0].shape[4:]),
            Image(views[1].strides, *views[1].shape[4:]),
            Slide.of(self.depth, job.is_transposed),
            job.sources,
            Divisor.of(job.targets // unit.targets),
            Divisor.of(job.units(unit)),
            list(map(Divisor.of, tiles)),
            len(target) * prod(tiles) * (1 if job.is_for_weights else job.units(unit)),
        )


def index_type_for(problem: Convolution, *arrays: Array) -> DType:
    """Threads also work out where padding would lie."""
    padded = prod(a.low + a.size + a.span + 8 * a.stride for a in problem.axes)
    return index_type(max(array.size + padded * array.shape[1] for array in arrays))


def _pack(array: Array, order: list[int]) -> int:
    """That of the array, or of its stand-in."""
    is_kept = dense.is_dense(array, order)
    return dense.widest_pack(array) if is_kept else PACK_BYTES // int(array.itemsize)


def plan(
    problem: Convolution, source: Array, target: Array, order: list[int], is_for_weights: bool
) -> Plan | None:
    for is_upright in (False, True)[: 1 + (problem.axes[0] == UNIT_AXIS)]:
        depth, height, width = problem.axes
        depth, height = (height, depth) if is_upright else (depth, height)
        job = units.Job(
            height,
            width,
            problem.is_transposed,
            is_for_weights,
            len(target) * (depth.size if problem.is_transposed else depth.outputs),
            problem.groups,
            source.shape[1] // problem.groups,
            target.shape[1] // problem.groups,
            order[-1] == 1,
            _pack(source, order),
            _pack(target, order),
            source.itemsize,
        )
        if unit := units.best_unit(job, device_of(source).sm_count):
            return Plan(job, unit, depth, is_upright)
    return None
