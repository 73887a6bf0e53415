"""Padded copies of arrays, for kernels that need rows of whole, aligned 16-byte vectors.

One copy costs much less than gathering unaligned rows element by element. `matrix_copy` pads and
crops too, but takes a launch for each array, and its 32 x 32 tiles leave most lanes idle on narrow
rows. Here all the inputs share one launch, and so do the outputs.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import gcd, prod
from typing import Any, TypeAlias

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, DType, Shape

THREADS = 128

# An array or None, and its shape as a batch of matrices before and after padding.
Operand: TypeAlias = tuple[Array, tuple[Shape, ...]]


def _copy(source: Array, source_shape: Shape, dest: Array, shape: Shape) -> PendingLaunch:
    size = prod(shape)
    width = gcd(dense.widest_pack(dest), size)
    types: dict[str, Any] = {"Source": source.dtype, "T": dest.dtype}
    values = {"source_rows": source_shape[1], "source_cols": source_shape[2], "size": size}
    return PendingLaunch(
        Kernel("common/pad_matrices.cu", "pad_matrices", THREADS, **types, kWidth=width),
        ceil_div(size // width, THREADS),
        0,
        (source, dest),
        values | {"rows": Divisor.of(shape[1]), "cols": Divisor.of(shape[2])},
    )


def _is_ready(array: Array, dtype: DType) -> bool:
    return bool(array.dtype == dtype and array.data.ptr % PACK_BYTES == 0)


@contextmanager
def padded_copies(
    device: Device, dtype: DType, inputs: list[Operand], outputs: list[Operand]
) -> Iterator[list[Array]]:
    """Yields each array, or a dense, aligned, padded copy. Outputs are copied back on exit.

    A float32 input is rounded to `dtype`.
    """
    arrays, pads, crops = [], [], []
    with ExitStack() as stack:
        for number, (given, (shape, wanted)) in enumerate(inputs + outputs):
            is_input = number < len(inputs)
            array = dense.read(given) if is_input else stack.enter_context(dense.written(given))
            kind = dtype if is_input or array is None else array.dtype
            if array is None or (shape == wanted and _is_ready(array, kind)):
                arrays.append(array)
                continue
            arrays.append(temporary := device.empty(wanted, kind))
            if is_input:
                pads.append(_copy(array, shape, temporary, wanted))
            else:
                crops.append(_copy(temporary, wanted, array, shape))
        launch(device, *pads)
        yield arrays
        launch(device, *crops)
