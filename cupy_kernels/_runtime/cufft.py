"""Transforms and circular convolutions through cuFFT, with `cupy.fft` and its plan cache."""

from collections.abc import Callable
from typing import Any

from cupy_kernels._runtime import keep_alive
from cupy_kernels._runtime.device import Device
from cupy_kernels._types import Array, DType, Shape


def spectrum_shape(lengths: Shape, dtype: DType) -> Shape:
    """A real signal's spectrum is symmetric, so only half of it is kept."""
    return lengths if dtype.kind == "c" else (*lengths[:-1], lengths[-1] // 2 + 1)


def _keep_plans(fft: Any, array: Array) -> None:
    if keep_alive.keepers:
        # A graph uses the plans' tables, and the cache may evict them.
        keep_alive.note([array, *(node.plan for _, node in fft.config.get_plan_cache())])


def transform(device: Device, name: str, x: Array, *options: object) -> Array:
    """A function of `cupy.fft`."""
    result = device.run(lambda: getattr(device.cupy.fft, name)(x, *options))
    _keep_plans(device.cupy.fft, x)
    return result


def convolve(
    device: Device,
    multiply: Callable[..., None],
    kept: tuple[object, ...],
    arrays: tuple[Array, Array, Array],
) -> None:
    """Of (a, b, out), over all but the first three axes of a and b.

    `multiply` writes the product of two spectra. It must also divide by the number of cells.
    `out` takes the `kept` cells, and may split their first axis.
    """
    (a, b, out), cupy = arrays, device.cupy
    fft, axes, is_complex = cupy.fft, tuple(range(3, a.ndim)), a.dtype.kind == "c"
    forward, inverse = (fft.fftn, fft.ifftn) if is_complex else (fft.rfftn, fft.irfftn)
    spectra = [cupy.ascontiguousarray(forward(array, axes=axes)) for array in (a, b)]
    product = cupy.ndarray((len(a), *b.shape[:2], *spectra[0].shape[3:]), spectra[0].dtype)
    multiply(*spectra, product)
    del spectra
    out[...] = inverse(product, a.shape[3:], axes, norm="forward")[kept].reshape(out.shape)
    _keep_plans(fft, out)
