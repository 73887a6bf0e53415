"""Between arrays of any strides and their packed twins, whose channels are last and whole packs.

The cells of every view here must merge into one axis.
"""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div, index_type, round_up
from cupy_kernels._blocks.radix import Linear, Radix
from cupy_kernels._ops.conv.cuda.activation import epilogue_template, epilogue_values
from cupy_kernels._ops.conv.cuda.views import THREADS, View
from cupy_kernels._ops.conv.problem import Epilogue
from cupy_kernels._runtime.device import device_of
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.fusion import PendingLaunch, launch
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import DType, Shape, compute_dtype

# Where channels lie far apart, this many packs of them go to neighbouring threads.
PACKING_LANES = 8
SUMMING_LANES = 4


class Relayout(NamedTuple):
    radix: Radix
    strided: Linear
    packed: Linear
    channel: Linear
    channels: int
    channel_stride: int


class _Walk(NamedTuple):
    """Threads in the order of the strided array's memory, but for `lanes` packs of channels."""

    view: View
    pack: int
    lanes: int
    pixels: int = 1

    @property
    def _outer_steps(self) -> Shape:
        return *self.view.steps[:2], self.view.pixel_step or 0

    def _in_digits(self, outer: Shape, high_channel: int, low_channel: int) -> Shape:
        by_stride = sorted(range(3), key=lambda a: -abs(self._outer_steps[a] or self.view.reach))
        slow, middle, fast = (outer[axis] for axis in by_stride)
        return slow, high_channel, middle, fast, low_channel

    @property
    def bases(self) -> Shape:
        packs = ceil_div(self.view.channels, self.pack)
        lanes = packs if self.view.is_channels_last else min(packs, self.lanes)
        outer = *self.view.shape[:2], self.view.pixels // self.pixels
        return self._in_digits(outer, ceil_div(packs, lanes), lanes)

    def linear(self, steps: Shape) -> Linear:
        first, second, channel, pixel = steps
        step, outer = channel * self.pack, (first, second, pixel * self.pixels)
        return Linear.of(self.bases, self._in_digits(outer, step * self.bases[-1], step))

    def struct(self, twin_steps: Shape) -> Relayout:
        view = self.view
        return Relayout(
            Radix.of(self.bases),
            self.linear((*view.steps[:3], self._outer_steps[2])),
            self.linear((*twin_steps[:3], twin_steps[5])),
            self.linear((0, 0, 1, 0)),
            view.channels,
            view.steps[2],
        )

    @property
    def index_type(self) -> DType:
        return index_type(max(self.view.reach, prod(self.bases) * self.pack * self.pixels))


def _twin(view: View, dtype: DType, copies: int, alignment: int = PACK_BYTES) -> View:
    first, second, _, *cells = view.shape
    channels = round_up(view.channels, alignment // dtype.itemsize)
    image, *cell_steps = (channels * prod(cells[axis:]) for axis in range(4))
    array = device_of(view.array).empty((copies, first * second * image), dtype)
    return View(array, (first, second, channels, *cells), (second * image, image, 1, *cell_steps))


def packed(
    view: View, alignment: int = PACK_BYTES, splits: bool = False
) -> tuple[View, PendingLaunch]:
    """A twin whose channels are a multiple of so many bytes, and the work that fills it.

    With `splits`, its array has a row of high parts and a row of low ones.
    """
    twin = _twin(view, view.array.dtype, 1 + splits, alignment)
    # With one pack of channels, a thread that had several pixels would write parts of sectors.
    widths = (8, 4, 2) if view.channels > view.pack else ()
    pixels = next((n for n in widths if n <= view.pack and view.has_pixel_packs(n)), 1)
    walk = _Walk(view.with_channels(twin.channels), view.pack, PACKING_LANES, pixels)
    struct = walk.struct(twin.steps)._replace(channels=view.channels)
    return twin, PendingLaunch(
        Kernel(
            "conv/pack.cu",
            "conv_pack",
            THREADS,
            T=view.array.dtype,
            Index=walk.index_type,
            kPixels=pixels,
            kSplits=splits,
        ),
        ceil_div(prod(walk.bases), THREADS),
        0,
        (view.array, twin.array),
        {"walk": struct, "pitch": twin.channels, "low_offset": twin.array.shape[1]},
    )


def with_packs(*choices: tuple[View, bool]) -> list[View]:
    """Each view, or a packed copy of it. Where its flag is set, packs of pixels will do too."""
    results, works = [], []
    for view, takes_pixels in choices:
        if not view.is_packed(takes_pixels):
            view, work = packed(view)
            works.append(work)
        results.append(view)
    launch(device_of(view.array), *works)
    return results


def partial_sums(target: View, parts: int) -> View:
    """The first of `parts` twins of the compute type. Its array has a row for each."""
    return _twin(target, compute_dtype(target.array.dtype), parts)


def _team(parts: int, packs: int, sm_count: int) -> int:
    """Lanes share a pack's parts while there are too few packs to fill the device."""
    return next(
        (n for n in (16, 4) if parts >= 2 * n and packs * n <= 4096 * sm_count),
        1,
    )


def _sum(partials: View | None, epilogue: Epilogue, target: View, bias_steps: Shape) -> None:
    device, out = device_of(target.array), target.array.dtype
    sums = None if partials is None else partials.array
    parts, part_size = (0, 0) if sums is None else sums.shape
    walk = _Walk(target, PACK_BYTES // compute_dtype(out).itemsize, SUMMING_LANES)
    team = _team(parts, prod(walk.bases), device.sm_count)
    kernel = Kernel(
        "conv/sum_parts.cu",
        "conv_sum_parts",
        THREADS,
        **epilogue_template(epilogue, out if epilogue.bias is None else epilogue.bias.dtype, out),
        Index=walk.index_type,
        kTeam=team,
        kWhole=target.has_channel_packs(walk.pack),
    )
    kernel.bind(
        device,
        ceil_div(prod(walk.bases) * team, THREADS),
        THREADS,
        walk=walk.struct((0,) * 6 if partials is None else partials.steps),
        bias_index=walk.linear(bias_steps),
        bias_stride=bias_steps[2],
        parts=parts,
        part_size=part_size,
        **epilogue_values(epilogue),
    )(sums, epilogue.bias, target.array)


def sum_parts(partials: View, epilogue: Epilogue, target: View) -> None:
    _sum(partials, epilogue, target, (0, target.channels, 1, 0))


def fill(epilogue: Epilogue, target: View) -> None:
    """Write what sums of no terms come to."""
    if target.is_channels_last:
        _sum(None, epilogue, target, (0, target.channels, 1, 0))
        return
    # Packs then run along the pixels.
    shape = *target.shape[:2], target.pixels, 1, 1, target.channels
    steps = *target.steps[:2], target.pixel_step or 0, 0, 0, target.steps[2]
    _sum(None, epilogue, View(target.array, shape, steps), (0, target.channels, 0, 1))
