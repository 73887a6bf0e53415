"""The host's side of kernels_cu/common/warp_tile.cuh."""

from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._types import Array, DType, Shape, compute_dtype

WARP_TILE = 32
# Warps in a block, for kernels whose warps are independent.
INDEPENDENT_WARPS = 4

# Shape, strides in bytes and dtype: all that a launch's configuration knows of an array.
ArraySpec: TypeAlias = tuple[Shape, tuple[int, ...], DType]


def spec_of(array: Array) -> ArraySpec:
    return array.shape, array.strides, array.dtype


def tile_count(size: int) -> int:
    return ceil_div(size, WARP_TILE)


def scratch_bytes(dtype: DType) -> int:
    """The size of one WarpScratch."""
    return 2 * WARP_TILE * 8 + WARP_TILE * (WARP_TILE + 1) * compute_dtype(dtype).itemsize


class MatrixBatch(NamedTuple):
    """A batch of strided matrices. Strides count elements."""

    images: int
    image_stride: int
    row_stride: int
    col_stride: int
    rows: int
    cols: int

    @classmethod
    def of(cls, array: ArraySpec) -> "MatrixBatch":
        """A 3-D array's layout, or a 4-D array's whose last two axes merge into its columns."""
        (images, rows, *plane), (image_stride, row_stride, *steps), dtype = array
        cols = plane[0] * plane[1] if len(plane) == 2 else plane[0]
        col_stride = steps[-1] if plane[-1] > 1 else steps[0]
        size = dtype.itemsize
        return cls(images, image_stride // size, row_stride // size, col_stride // size, rows, cols)

    @property
    def transposed(self) -> "MatrixBatch":
        images, image_stride, row_stride, col_stride, rows, cols = self
        return MatrixBatch(images, image_stride, col_stride, row_stride, cols, rows)

    @property
    def is_column_major(self) -> bool:
        return self.rows > 1 and 0 < abs(self.row_stride) < abs(self.col_stride)

    @property
    def tiles(self) -> int:
        return self.images * tile_count(self.rows) * tile_count(self.cols)


def bind_warp_per_tile(
    kernel: Kernel, device: Device, tiles: int, dtype: DType, **values: object
) -> Launch:
    """Bind a kernel whose warps each take a tile and never synchronise."""
    blocks = ceil_div(tiles, INDEPENDENT_WARPS)
    shared_bytes = INDEPENDENT_WARPS * scratch_bytes(dtype)
    return kernel.bind(device, blocks, INDEPENDENT_WARPS * WARP_TILE, shared_bytes, **values)
