"""Copying batches of matrices, with a transpose, a conversion, a scale or padding on the way."""

from functools import lru_cache

from cupy_kernels._blocks.warp_tile import (
    INDEPENDENT_WARPS,
    WARP_TILE,
    ArraySpec,
    MatrixBatch,
    bind_warp_per_tile,
    spec_of,
)
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.launch import Launch
from cupy_kernels._types import Array


def copy(
    device: Device, source: Array, dest: Array, scale: float = 1.0, *, add: bool = False
) -> None:
    """`dest = scale * source` or `dest += ...`, cropped or padded with zeros to fit `dest`."""
    _copy_launch(device, spec_of(source), spec_of(dest), scale, add)(source, dest)


@lru_cache(maxsize=256)
def _copy_launch(
    device: Device, source: ArraySpec, dest: ArraySpec, scale: float, add: bool
) -> Launch:
    source_layout, dest_layout = MatrixBatch.of(source), MatrixBatch.of(dest)
    if source_layout.is_column_major:
        source_layout, dest_layout = source_layout.transposed, dest_layout.transposed
    kernel = Kernel(
        "common/matrix_copy.cu",
        "copy_matrices",
        INDEPENDENT_WARPS * WARP_TILE,
        Source=source[2],
        Dest=dest[2],
        kTranspose=dest_layout.is_column_major,
        kAdd=add,
    )
    return bind_warp_per_tile(
        kernel,
        device,
        dest_layout.tiles,
        dest[2],
        source_layout=source_layout,
        dest_layout=dest_layout,
        scale=scale,
    )
