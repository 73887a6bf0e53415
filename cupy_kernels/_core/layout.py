"""How arrays lie in memory, for NumPy and CuPy alike."""

from cupy_kernels._types import Array


def overlaps_itself(array: Array) -> bool:
    """Whether two indices may name the same bytes, as in a broadcast view."""
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < extent:
            return bool(array.size)
        extent += stride * (size - 1)
    return False


def last_axes_merge(array: Array) -> bool:
    """Whether the last two axes can be viewed as one."""
    height, width = array.shape[-2:]
    row_stride, col_stride = array.strides[-2:]
    return bool(height <= 1 or width <= 1 or row_stride == width * col_stride)
