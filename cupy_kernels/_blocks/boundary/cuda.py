"""The host's side of kernels_cu/common/boundary/. The array that is written must not be empty."""

from math import gcd, prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks import dense, pairs
from cupy_kernels._blocks.boundary.problem import ZEROS, Extension, Widths
from cupy_kernels._blocks.divisor import Divisor, ceil_div, floor_power_of_two, index_type
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType

THREADS = 128
# More words than this in a pack would only lengthen the code.
MAX_PACK = 8
MAX_PARTS = 4
# A thread's sums in the adjoint. Parts come first, since each cell of a pack needs its own search.
MAX_SUMS = 16
MAX_ADJOINT_PACK = 4
# Longer sums are compensated.
MAX_PLAIN_TERMS = 27


class Boundary(NamedTuple):
    size: int
    period: Divisor
    mirror: int
    kind: int

    @classmethod
    def of(cls, extension: Extension, size: int) -> "Boundary":
        period = extension.period(size)
        kind = 2 if period else int(extension.mode == "edge")
        return cls(size, Divisor.of(period or 1), extension.mirror(size), kind)


class PadAxis(NamedTuple):
    boundary: Boundary
    written_size: Divisor
    read_stride: int
    first: int
    stop: int


class PadParams(NamedTuple):
    written_size: int
    part_stride: int
    axes: list[PadAxis]


class PadValue(NamedTuple):
    words: list[int]


class _Axis(NamedTuple):
    """`size` is without the padding, and `stride` is in bytes of the array that is read."""

    size: int
    stride: int
    low: int = 0
    high: int = 0

    @property
    def is_padded(self) -> bool:
        return bool(self.low or self.high)

    @property
    def padded_size(self) -> int:
        return self.low + self.size + self.high

    def most_repeats(self, mode: str) -> int:
        """An upper bound on the positions that hold one cell."""
        gap = 1 if mode == "edge" else max(self.size - 1, 1)
        widths = () if mode == "constant" else (self.low, self.high)
        return 1 + sum(ceil_div(max(width, 0), gap) for width in widths)


def _axes(widths: Widths, unpadded: Array, read: Array, order: list[int]) -> list[_Axis]:
    """In memory order. Neighbours without padding are merged where their strides allow."""
    widths = ((0, 0),) * (read.ndim - len(widths)) + widths
    axes: list[_Axis] = []
    for axis in (_Axis(unpadded.shape[a], read.strides[a], *widths[a]) for a in order):
        if axis.is_padded:
            axes.append(axis)
        elif axes and not axes[-1].is_padded and axes[-1].stride == axis.size * axis.stride:
            axes[-1] = _Axis(axes[-1].size * axis.size, axis.stride)
        elif axis.size > 1:
            axes.append(axis)
    return axes or [_Axis(1, read.itemsize)]


def _batch_size(axes: list[_Axis]) -> int:
    return axes[0].size if len(axes) > 1 and not axes[0].is_padded else 1


def _params(
    extension: Extension, axes: list[_Axis], unit: int, parts: int, is_adjoint: bool
) -> PadParams:
    """Strides count words of `unit` bytes."""
    axes = [batch := axes[0]._replace(size=axes[0].size // parts), *axes[1:]]
    sizes = [axis.size if is_adjoint else axis.padded_size for axis in axes]
    described = []
    for axis, written in zip(axes, sizes, strict=True):
        boundary = Boundary.of(extension if max(axis.low, axis.high) > 0 else ZEROS, axis.size)
        ends = -axis.low, axis.size + axis.high
        described.append(PadAxis(boundary, Divisor.of(written), axis.stride // unit, *ends))
    return PadParams(prod(sizes), batch.size * batch.stride // unit, described)


def _index_type(params: PadParams, parts: int) -> DType:
    reach = [2 * axis.boundary.size + abs(axis.first) + abs(axis.stop) for axis in params.axes]
    offsets = (n * abs(axis.read_stride) for n, axis in zip(reach, params.axes, strict=True))
    span = sum(offsets) + parts * abs(params.part_stride)
    return index_type(max(parts * params.written_size, *reach, span))


def pad(extension: Extension, widths: Widths, x: Array, y: Array) -> None:
    """For arrays of any one dtype."""
    if x.size == 0:
        memory.fill(y, extension.value)
        return
    with dense.written(y, order := dense.order_of(y)) as result:
        axes, word = _axes(widths, x, x, order), x.itemsize
        if not axes[-1].is_padded and axes[-1].stride == word:
            row = axes.pop().size * word
            word = gcd(PACK_BYTES, row, x.data.ptr, result.data.ptr, *(a.stride for a in axes))
            axes += [_Axis(row // word, word)] * (row > word or not axes)
        fitting = floor_power_of_two(min(axes[-1].padded_size, MAX_PACK))
        count = min(gcd(PACK_BYTES, result.data.ptr) // word, fitting)
        packs, rest = divmod(result.nbytes, count * word)
        parts = 1 if rest else gcd(_batch_size(axes), packs, MAX_PARTS)
        params = _params(extension, axes, word, parts, is_adjoint=False)
        value = np.full(PACK_BYTES // x.itemsize, extension.value, x.dtype).view(np.uint64)
        kernel = Kernel(
            "common/boundary/pad.cu",
            "pad",
            THREADS,
            Index=_index_type(params, parts),
            kBytes=word,
            kCount=count,
            kRank=len(axes),
            kParts=parts,
        )
        blocks = ceil_div(params.written_size, count * THREADS)
        launch = kernel.bind(
            device_of(y), blocks, THREADS, params=params, value=PadValue(value.tolist())
        )
        launch(x, result)


def pad_adjoint(extension: Extension, widths: Widths, dy: Array, dx: Array) -> None:
    """`dy` has the dtype of `dx`, or the one that arithmetic on that is done in."""
    if dy.size == 0:
        memory.fill(dx, 0)
        return
    if dx.dtype.kind == "c":
        dy, dx, widths = pairs.as_pairs(dy), pairs.as_pairs(dx), (*widths, (0, 0))
    with dense.written(dx, order := dense.order_of(dx)) as result:
        axes = _axes(widths, dx, dy, order)
        parts = gcd(_batch_size(axes), MAX_SUMS)
        count = gcd(axes[-1].size, dense.widest_pack(result), MAX_ADJOINT_PACK, MAX_SUMS // parts)
        params = _params(extension, axes, dy.itemsize, parts, is_adjoint=True)
        kernel = Kernel(
            "common/boundary/pad.cu",
            "pad_adjoint",
            THREADS,
            T=dy.dtype,
            Out=dx.dtype,
            Index=_index_type(params, parts),
            kCount=count,
            kRank=len(axes),
            kParts=parts,
            kLongSums=prod(axis.most_repeats(extension.mode) for axis in axes) > MAX_PLAIN_TERMS,
        )
        blocks = ceil_div(params.written_size, count * THREADS)
        kernel.bind(device_of(dx), blocks, THREADS, params=params)(dy, result)
