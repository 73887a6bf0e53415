"""Stand-ins for arrays whose rows are not whole, aligned packs, which the products need.

Copying such an array once costs much less than gathering its rows element by element.
`tiles.copy` pads and crops too, but takes a launch for each array.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from typing import TypeAlias

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.divisor import Divisor, ceil_div
from cupy_kernels._ops.rank.cuda.table import THREADS, pack_width
from cupy_kernels._runtime.device import Device
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import Array, Shape

# An array or None, and its shape as a batch of matrices before and after padding.
Operand: TypeAlias = tuple[Array, tuple[Shape, ...]]


def _resize(source: Array, source_shape: Shape, dest: Array, shape: Shape) -> PendingLaunch:
    width = pack_width((size := prod(shape),), dest)
    values = {"source_rows": source_shape[1], "source_cols": source_shape[2], "size": size}
    return PendingLaunch(
        Kernel("rank/resize.cu", "rank_resize", THREADS, T=dest.dtype, kWidth=width),
        ceil_div(size // width, THREADS),
        0,
        (source, dest),
        values | {"rows": Divisor.of(shape[1]), "cols": Divisor.of(shape[2])},
    )


@contextmanager
def padded(device: Device, inputs: list[Operand], outputs: list[Operand]) -> Iterator[list[Array]]:
    """Dense and aligned arrays for all of these. Those of the outputs are then copied back."""
    arrays, pads, crops = [], [], []
    with ExitStack() as stack:
        for number, (given, (shape, wanted)) in enumerate(inputs + outputs):
            is_input = number < len(inputs)
            array = dense.read(given) if is_input else stack.enter_context(dense.written(given))
            if array is None or (shape == wanted and array.data.ptr % PACK_BYTES == 0):
                arrays.append(array)
                continue
            arrays.append(stand_in := device.empty(wanted, array.dtype))
            if is_input:
                pads.append(_resize(array, shape, stand_in, wanted))
            else:
                crops.append(_resize(stand_in, wanted, array, shape))
        launch(device, *pads)
        yield arrays
        launch(device, *crops)
