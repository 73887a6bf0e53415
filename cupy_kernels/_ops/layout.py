"""How arrays lie in memory, for NumPy and CuPy alike."""

from functools import lru_cache

from cupy_kernels._types import Array, Shape


@lru_cache(maxsize=256)
def memory_order(shape: Shape, strides: tuple[int, ...]) -> tuple[int, ...] | None:
    """An array's axes from slowest to fastest, or None for C order.

    Broadcast axes and axes of length 1 say nothing about the order, and keep their places.
    """
    telling = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    ranked = sorted(telling, key=lambda axis: -abs(strides[axis]))
    if ranked == telling:
        return None
    moved = dict(zip(telling, ranked, strict=True))
    return tuple(moved.get(axis, axis) for axis in range(len(shape)))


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
