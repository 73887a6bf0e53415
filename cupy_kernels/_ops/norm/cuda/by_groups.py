"""Group and instance norm, on images whose channels come first or last.

A group's own slice is read once where that is a row, or one channel. Otherwise, and for gradients
of groups of several channels, a first pass reduces and a second one applies, channel by channel.
"""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._blocks.gemm.split_k import THREADS
from cupy_kernels._blocks.reduce import arrange
from cupy_kernels._blocks.reduce.config import WARP
from cupy_kernels._blocks.reduce.problem import ReduceShape
from cupy_kernels._ops.norm.cuda import kernels
from cupy_kernels._ops.norm.cuda.kernels import AffineKind, ChannelShape, NormKernels, SumsShape
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, compute_dtype


class _Images(NamedTuple):
    images: int
    groups: int
    group_channels: int
    pixels: int
    order: list[int]

    @classmethod
    def of(cls, problem: Norm, x: Array) -> "_Images":
        order, groups = dense.order_of(x), problem.groups or 1
        if problem.activation.seed is not None:
            # Random numbers go by the C-order index.
            order = list(range(x.ndim))
        elif order[0] != 0 or 1 not in (order[1], order[-1]):
            order = dense.image_order(x)
        return cls(len(x), groups, x.shape[1] // groups, prod(x.shape[2:]), order)

    @property
    def channels(self) -> int:
        return self.groups * self.group_channels

    @property
    def is_channels_last(self) -> bool:
        return self.order[1] != 1 and self.pixels > 1

    def _slices(self, count: int, run: int) -> ReduceShape:
        """For `count` slices in an image, each of `run` channels."""
        if not self.is_channels_last:
            return ReduceShape(1, 1, self.images * count, run * self.pixels)
        shape = self.images, self.pixels, count, run
        return ReduceShape(*shape) if min(shape) > 1 else arrange(shape, {1, 3}, range(4))[1]

    @property
    def by_group(self) -> ReduceShape:
        return self._slices(self.groups, self.group_channels)

    @property
    def by_channel(self) -> ReduceShape:
        return self._slices(self.channels, 1)

    def kernels(self, problem: Norm, affine: Affine) -> NormKernels:
        shape = ChannelShape(*map(Divisor.of, (self.channels, self.group_channels, self.pixels)))
        affine, length = kernels.in_one_dtype(affine, [0]), self.group_channels * self.pixels
        return NormKernels(problem, affine, AffineKind.PER_SLICE, length, shape)


def normalize(problem: Norm, x: Array, affine: Affine, y: Array | None, saves: bool) -> Array:
    images, statistics = _Images.of(problem, x), None
    work, x = images.kernels(problem, affine), dense.read(x, images.order)
    is_two_pass = images.is_channels_last and images.group_channels > 1
    if saves or is_two_pass:
        statistics = device_of(x).empty((len(x), images.groups, 2), compute_dtype(x.dtype))
    with dense.written(y, images.order) as result:
        if is_two_pass:
            work.forward(kernels.FORWARD, images.by_group, x, None, statistics)
            work.forward(kernels.FORWARD_APPLY, images.by_channel, x, result, statistics)
        else:
            if images.group_channels > 1:
                has_packs = images.pixels * x.itemsize % PACK_BYTES == 0
                work = work._replace(kind=AffineKind.PER_PACK if has_packs else AffineKind.PER_RUN)
            work.forward(kernels.FORWARD, images.by_group, x, result, statistics)
    return statistics


def _group_means(images: _Images, work: NormKernels, sums: Array, means: Array) -> PendingLaunch:
    return PendingLaunch(
        Kernel("norm/group_means.cu", "group_means", THREADS, Param=work.parameter_dtype(sums)),
        ceil_div(images.images * images.groups * WARP, THREADS),
        0,
        (sums, work.affine.weight, means),
        {"shape": work.channels, "sums_shape": SumsShape.of(sums), "count": work.length},
    )


def backward(
    problem: Norm, dy: Array, x: Array, affine: Affine, statistics: Array, dx: Array, sums: Affine
) -> None:
    images, device = _Images.of(problem, x), device_of(x)
    work, slices = images.kernels(problem, affine), images.by_channel
    x, dy = dense.read(x, images.order), dense.read(dy, images.order)
    statistics, partials = dense.read(statistics), kernels.empty_sums(x, len(x), images.channels)
    with (
        dense.written(dx, images.order) as result,
        dense.written(sums.weight) as dweight,
        dense.written(sums.bias) as dbias,
    ):
        reductions = kernels.reductions(partials, Affine(dweight, dbias))
        if images.group_channels == 1 or result is None:
            traits = kernels.BACKWARD_SUMS if result is None else kernels.BACKWARD
            work.backward(traits, slices, (x, dy, result), statistics, partials)
            launch(device, *reductions)
            return
        means = device.empty((slices.slices, 2), partials.dtype)
        work.backward(kernels.BACKWARD_SUMS, slices, (x, dy, None), statistics, partials)
        launch(device, _group_means(images, work, partials, means), *reductions)
        work.backward(kernels.BACKWARD_APPLY, slices, (x, dy, result), statistics, means=means)
