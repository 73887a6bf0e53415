"""Batches of strided matrices, their packed form, and the host's side of pack_map.cuh."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type, round_up
from cupy_kernels._blocks.layout import LayoutShape, LayoutStrides
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Array, DType, Shape


class BatchStrides(NamedTuple):
    inner_size: Divisor
    outer: int
    inner: int


class Matrices(NamedTuple):
    """Two batch axes, the rows and the columns. Strides count elements from `array`'s first."""

    array: Array
    shape: Shape
    strides: Shape

    @classmethod
    def of_rows(cls, array: Array, cols: int) -> "Matrices":
        """An array in C order, as one matrix."""
        return cls(array, (1, 1, array.size // cols, cols), (0, 0, cols, 1))

    @property
    def batch(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def rows(self) -> int:
        return self.shape[2]

    @property
    def cols(self) -> int:
        return self.shape[3]

    @property
    def pack(self) -> int:
        """The elements in 16 bytes."""
        return int(PACK_BYTES // self.array.itemsize)

    @property
    def span(self) -> int:
        """A bound on the distance between two elements."""
        return sum(abs(stride) * size for size, stride in zip(*self[1:], strict=True))

    @property
    def is_row_major(self) -> bool:
        row_stride, col_stride = map(abs, self.strides[2:])
        return self.cols > 1 and (row_stride == 0 or col_stride < row_stride)

    @property
    def transposed(self) -> "Matrices":
        return Matrices(self.array, *((a, b, col, row) for a, b, row, col in self[1:]))

    @property
    def rounded_up(self) -> "Matrices":
        """With its rows extended to whole packs."""
        return self._replace(shape=(*self.shape[:3], round_up(self.cols, self.pack)))

    @property
    def batch_strides(self) -> BatchStrides:
        return BatchStrides(Divisor.of(self.shape[1]), *self.strides[:2])

    def has_packs(self, width: int) -> bool:
        """Whether its rows can be accessed in aligned vectors of `width` elements."""
        numbers = self.array.data.ptr // self.array.itemsize, self.cols, *self.strides[:3]
        return self.strides[3] == 1 and not any(number % width for number in numbers)

    def empty_packed(self, dtype: DType, copies: int, alignment: int = PACK_BYTES) -> "Matrices":
        """Dense and row-major, with rows padded to `alignment` bytes.

        Its array has one row for each of the `copies`, and it views the first.
        """
        shape = *self.shape[:3], round_up(self.cols, alignment // dtype.itemsize)
        array = device_of(self.array).empty((copies, prod(shape)), dtype)
        return Matrices(array, shape, tuple(prod(shape[axis + 1 :]) for axis in range(4)))


class PackMap(NamedTuple):
    shape: LayoutShape
    strided: LayoutStrides
    packed: LayoutStrides
    col: LayoutStrides
    cols: int
    col_stride: int


class PackOrder(NamedTuple):
    """Gives each thread `width` columns of `rows` rows, in the memory order of `matrices`.

    Unless those are row-major, `lanes` neighbouring threads still take neighbouring packs of a row,
    so that accesses to the packed array fill whole sectors.
    """

    matrices: Matrices
    width: int
    lanes: int
    rows: int = 1

    def _as_modes(self, outer: Shape, slow_col: int, fast_col: int) -> Shape:
        """Arranges values of the three outer axes, and of the columns' two modes, as threads go."""
        strides, span = self.matrices.strides, self.matrices.span
        order = sorted(range(3), key=lambda axis: -abs(strides[axis] or span))
        slow, middle, fast = (outer[axis] for axis in order)
        return slow, slow_col, middle, fast, fast_col

    @property
    def shape(self) -> Shape:
        *batch, rows, cols = self.matrices.shape
        packs = ceil_div(cols, self.width)
        lanes = packs if self.matrices.is_row_major else min(packs, self.lanes)
        return self._as_modes((*batch, rows // self.rows), ceil_div(packs, lanes), lanes)

    @property
    def threads(self) -> int:
        return prod(self.shape)

    @property
    def index_type(self) -> DType:
        return index_type(max(self.matrices.span, self.threads * self.width * self.rows))

    def offsets(self, strides: Shape) -> LayoutStrides:
        """From a thread to its pack, in an array of these strides."""
        *batch, row, col = strides
        shape, outer, pack = self.shape, (*batch, row * self.rows), col * self.width
        return LayoutStrides.of(shape, self._as_modes(outer, pack * shape[-1], pack))

    def pack_map(self, packed_strides: Shape) -> PackMap:
        strides = self.matrices.strides
        strided, packed, col = map(self.offsets, (strides, packed_strides, (0, 0, 0, 1)))
        shape = LayoutShape.of(self.shape)
        return PackMap(shape, strided, packed, col, self.matrices.cols, strides[3])
