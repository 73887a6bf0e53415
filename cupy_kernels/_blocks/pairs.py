"""Complex arrays as real ones, for operators whose coefficients are real."""

from collections.abc import Iterator
from contextlib import contextmanager

from cupy_kernels._blocks import dense
from cupy_kernels._runtime import memory
from cupy_kernels._runtime.device import device_of, is_device_array
from cupy_kernels._types import Array, compute_dtype


def as_pairs(array: Array) -> Array:
    """A complex array's memory as real numbers, in a last axis of 2. A real array as it is."""
    if array.dtype.kind != "c":
        return array
    real = compute_dtype(array.dtype)
    if is_device_array(array):
        return memory.split_elements(array, real)
    return array[..., None].view(real)


def conjugate(array: Array) -> None:
    """In place."""
    if array.dtype.kind != "c":
        return
    imaginary = as_pairs(array)[..., 1]
    if is_device_array(array):
        dense.copy(imaginary, imaginary, -1)
    else:
        imaginary *= -1


def _as_channels(images: Array, order: list[int]) -> Array:
    """In C order, each plane becomes an image of two channels. Channels-last doubles them."""
    if images.dtype.kind != "c":
        return images
    count, channels, *sizes = images.shape
    outer = (count, 2 * channels) if order[-1] == 1 else (count * channels, 2)
    real = compute_dtype(images.dtype)
    parts = device_of(images).cupy.ndarray((outer[0], *sizes, outer[1]), real, images.data)
    return parts.transpose(0, -1, *range(1, images.ndim - 1))


def read(images: Array, order: list[int]) -> Array:
    """As `dense.read`, but complex GPU images become real channels-last ones."""
    return _as_channels(dense.read(images, order), order)


@contextmanager
def written(images: Array, order: list[int]) -> Iterator[Array]:
    with dense.written(images, order) as result:
        yield _as_channels(result, order)
