"""Packed copies of operands: channels-last, with the channels padded to whole 16-byte packs.

The spatial axes of every view here must merge into one.
"""

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.gemm.matrices import PackOrder
from cupy_kernels._ops.conv.cuda.views import THREADS, View
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel

# Where channels lie far apart, this many packs of them go to neighbouring threads.
CHANNEL_LANES = 8


def packed(
    view: View, alignment: int = PACK_BYTES, is_3xtf32: bool = False
) -> tuple[View, PendingLaunch]:
    """A copy whose channels are padded to `alignment` bytes, and the launch that fills it.

    For 3xTF32, its array has a row of big parts and a row of small ones.
    """
    copy = view.matrices.empty_packed(view.array.dtype, 1 + is_3xtf32, alignment)
    # With one pack of channels, a thread that had several pixels would write partial sectors.
    widths = (8, 4, 2) if view.channels > view.pack else ()
    pixels = next((n for n in widths if n <= view.pack and view.has_pixel_packs(n)), 1)
    order = PackOrder(view.with_channels(copy.cols).matrices, view.pack, CHANNEL_LANES, pixels)
    kernel = Kernel(
        "conv/pack.cu",
        "conv_pack",
        THREADS,
        T=view.array.dtype,
        Index=order.index_type,
        kPixels=pixels,
        k3xTF32=is_3xtf32,
    )
    values = {
        "map": order.pack_map(copy.strides)._replace(cols=view.channels),
        "pitch": copy.cols,
        "small_offset": copy.array.shape[1],
    }
    blocks = ceil_div(order.threads, THREADS)
    return view.view_of(copy), PendingLaunch(kernel, blocks, 0, (view.array, copy.array), values)


def pack_if_needed(*operands: tuple[View, bool]) -> list[View]:
    """Each view, or a packed copy of it. Its flag says that packs of pixels will do too."""
    results, launches = [], []
    for view, allows_pixel_packs in operands:
        if not view.is_packed(allows_pixel_packs):
            view, pending = packed(view)
            launches.append(pending)
        results.append(view)
    launch(device_of(view.array), *launches)
    return results
