"""Which operands the copy engine reads where they lie, and the copies that are made of the rest.

A copy is padded to whole rows of 128 bytes, since the engine is slow at one that it must fill up.
"""

from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor, ceil_div, index_type, round_up
from cupy_kernels._ops.conv.cuda import relayout
from cupy_kernels._ops.conv.cuda.hopper.boxes import Reading, Source, stage_depth
from cupy_kernels._ops.conv.cuda.roles import Roles
from cupy_kernels._ops.conv.cuda.views import THREADS, View
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.tensor_maps import ROW_BYTES

# Where channels are last, this many of them go to neighbouring threads.
TURNING_LANES = 8


class Planes(NamedTuple):
    pixels: Divisor
    packs: Divisor
    length: int
    pitch: int
    channels: int
    image_step: int
    channel_step: int
    pixel_step: int


def _ascends(view: View) -> bool:
    return all(step > 0 for size, step in zip(view.shape, view.steps, strict=True) if size > 1)


def _has_planes(view: View) -> bool:
    """Whether no box would run from one image into the next."""
    is_whole = view.shape[0] == 1 or view.pixels % stage_depth(view) == 0
    return is_whole and view.has_pixel_packs(view.pack)


def left_reading(view: View, is_pointwise: bool) -> Reading | None:
    """None calls for a copy."""
    if not _ascends(view):
        return None
    if view.has_channel_packs(view.pack):
        return Reading.WINDOWS
    return Reading.PLANES if is_pointwise and _has_planes(view) else None


def right_reading(work: Roles, splits: bool) -> Reading | None:
    """Likewise. wgmma can turn only half types, and cannot split."""
    view = work.right
    if splits or not _ascends(view):
        return None
    can_turn, has_packs = view.array.itemsize == 2, view.has_channel_packs(view.pack)
    if not work.is_for_weights:
        has_columns = can_turn and view.swapped(1, 2).has_channel_packs(view.pack)
        return Reading.FILTERS if has_packs else Reading.COLUMNS if has_columns else None
    merges = 1 in (view.shape[0], view.pixels) or view.steps[0] / view.pixels == view.pixel_step
    if can_turn and has_packs and merges:
        return Reading.PIXELS
    return Reading.PLANES if _has_planes(view) else None


def _as_planes(view: View, splits: bool) -> tuple[View, PendingLaunch]:
    """A copy of float32 images as one long image, and the work that fills it."""
    length, channels = view.shape[0] * view.pixels, view.channels
    packs, lanes = ceil_div(length, view.pack), TURNING_LANES if view.is_channels_last else 1
    pitch, threads = round_up(length, stage_depth(view)), ceil_div(channels, lanes) * lanes * packs
    array = device_of(view.array).empty((1 + splits, channels * pitch), view.array.dtype)
    kernel = Kernel(
        "conv/pack_planes.cu",
        "conv_pack_planes",
        THREADS,
        Index=index_type(max(view.reach, threads * view.pack, channels * pitch)),
        kLanes=lanes,
        kSplits=splits,
    )
    steps = view.steps[0], view.steps[2], view.pixel_step or 0
    planes = Planes(Divisor.of(view.pixels), Divisor.of(packs), length, pitch, channels, *steps)
    values = {"planes": planes, "low_offset": array.shape[1]}
    copy = View(array, (1, 1, channels, 1, 1, length), (0, 0, pitch, 0, 0, 1))
    return copy, PendingLaunch(kernel, ceil_div(threads, THREADS), 0, (view.array, array), values)


def _copy_of_right(work: Roles, splits: bool) -> tuple[Source, PendingLaunch]:
    view = work.right
    if work.is_for_weights and view.array.itemsize == 4:
        reading, (copy, filling) = Reading.PLANES, _as_planes(view, splits)
    else:
        reading = Reading.PIXELS if work.is_for_weights else Reading.FILTERS
        copy, filling = relayout.packed(view, ROW_BYTES, splits)
    return Source(copy, reading, copy.array.strides[0] if splits else 0), filling


def prepare(work: Roles, is_pointwise: bool, splits: bool) -> tuple[Source, Source]:
    """The left and the right operand, once any copies are launched."""
    fillings = []
    if reading := left_reading(work.source, is_pointwise):
        left = Source(work.source, reading)
    else:
        copy, filling = relayout.packed(work.source, ROW_BYTES)
        left = Source(copy, Reading.WINDOWS)
        fillings.append(filling)
    if reading := right_reading(work, splits):
        right = Source(work.right, reading)
    else:
        right, filling = _copy_of_right(work, splits)
        fillings.append(filling)
    launch(device_of(work.source.array), *fillings)
    return left, right
