"""Packed copies of operands: channels-last, with the channels padded to whole 16-byte packs.

The spatial axes of every view here must merge into one.
"""

from cupy_kernels._blocks.gemm import packing
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._types import DType


def packed(
    view: View, dtype: DType, alignment: int = PACK_BYTES, is_3xtf32: bool = False
) -> tuple[View, PendingLaunch]:
    copy, pending = packing.packed(view.matrices, dtype, alignment, is_3xtf32)
    return view.view_of(copy), pending


def pack_if_needed(*operands: tuple[View, bool]) -> list[View]:
    """Each view, or a packed copy of it, in the first one's dtype.

    Its flag says that packs of pixels will do too.
    """
    results, launches, dtype = [], [], operands[0][0].array.dtype
    for view, allows_pixel_packs in operands:
        if view.array.dtype != dtype or not view.is_packed(allows_pixel_packs):
            view, pending = packed(view, dtype)
            launches.append(pending)
        results.append(view)
    launch(device_of(view.array), *launches)
    return results
