"""The host's side of kernels_cu/conv/boxes.cuh: each way that the copy engine reads an operand."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from cupy_kernels._blocks.divisor import MOST_SHORT_INDEX, Divisor, round_up
from cupy_kernels._ops.conv.cuda.phases import Meeting, Phase
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._runtime.signature import Instance
from cupy_kernels._runtime.tensor_maps import ROW_BYTES, TensorMap, Windows

MOST_HEIGHT = 256
MOST_STRIDE = 8
# For two and three axes. Corners lie within this of the image's, and a tap within twice as much.
REACHES = {2: 128, 3: 16}
_ANY = range(MOST_SHORT_INDEX + 1)


class Reading(Enum):
    """What an operand is, and which of its axes is contiguous."""

    WINDOWS = auto()  # The source's channels.
    PLANES = auto()  # The pixels, which no window moves.
    PIXELS = auto()  # The channels, likewise.
    FILTERS = auto()  # The weights for the source's channels.
    COLUMNS = auto()  # The weights for the target's channels.

    def is_depth_last(self, is_for_weights: bool) -> bool:
        if self is Reading.PLANES:
            return is_for_weights
        return self is Reading.FILTERS or (self is Reading.WINDOWS and not is_for_weights)


@dataclass(frozen=True)
class Boxes(Instance):
    depth_last: bool
    inner: int
    axes: int


class Numbering(NamedTuple):
    bases: list[Divisor]
    starts: list[int]
    steps: list[int]

    @classmethod
    def of(cls, *digits: range) -> "Numbering":
        """The coordinates of each digit, from the fastest on."""
        digits += (_ANY,) * (4 - len(digits))
        bases = [Divisor.of(len(digit)) for digit in digits[:3]]
        return cls(bases, [digit.start for digit in digits], [digit.step for digit in digits])


class Operand(NamedTuple):
    lines: Numbering
    terms: Numbering


def stage_depth(view: View) -> int:
    return int(ROW_BYTES // view.array.itemsize)


def in_stages(view: View) -> View:
    """With the channels that the copy engine adds as zeros."""
    return view.with_channels(round_up(view.channels, stage_depth(view)))


def _is_flat(meeting: Meeting) -> bool:
    return meeting.source_size == 1 and meeting.cells == range(1)


def window_axes(all_phases: Sequence[Phase]) -> int:
    return 2 if all(_is_flat(phase[0]) for phase in all_phases) else 3


def _corners(meeting: Meeting) -> range:
    """The lowest cell of each window."""
    low = meeting.cells.start
    return range(low, low + len(meeting.targets) * meeting.stride, meeting.stride)


def _offsets(meeting: Meeting) -> range:
    """From a window's corner to each tap."""
    first = meeting.first - meeting.cells.start
    return range(first, first + len(meeting.taps) * meeting.step, meeting.step)


def _high(meeting: Meeting) -> int:
    return _corners(meeting)[-1] - (meeting.source_size - 1)


def can_gather(all_phases: Sequence[Phase]) -> bool:
    reach = REACHES[window_axes(all_phases)]
    return all(
        -reach <= meeting.cells.start < reach
        and -reach <= _high(meeting) < reach
        and max(len(meeting.taps) - 1, 1) * abs(meeting.step) < 2 * reach
        and meeting.stride <= MOST_STRIDE
        for phase in all_phases
        for meeting in phase
    )


class Source(NamedTuple):
    """An operand as it lies in memory. The low parts of a split one are `low_offset` bytes on."""

    view: View
    reading: Reading
    low_offset: int = 0

    def boxes(self, is_for_weights: bool, axes: int) -> Boxes:
        inner = 1 if self.reading in (Reading.PIXELS, Reading.COLUMNS) else 4
        axes *= self.reading is Reading.WINDOWS
        return Boxes(self.reading.is_depth_last(is_for_weights), inner, axes)

    def _axes(self, window_axes: int) -> list[tuple[int, int]]:
        """The size and the step of each axis of the map."""
        view, unit = self.view, (1, 0)
        images, second, channels, *cells = zip(view.shape, view.steps, strict=True)
        match self.reading:
            case Reading.WINDOWS:
                return [channels, *cells[::-1][:window_axes], images]
            case Reading.PLANES:
                return [(view.pixels, 1), images, unit, unit, channels]
            case Reading.PIXELS:
                pixels = view.shape[0] * view.pixels, view.pixel_step or view.steps[0]
                return [channels, pixels, unit, unit, unit]
            case Reading.FILTERS:
                return [channels, *cells[::-1], second]
            case Reading.COLUMNS:
                return [second, channels, *cells[::-1]]

    def tensor_map(self, boxes: Boxes, kind: str, lines: int, phase: Phase) -> TensorMap:
        """For tiles of so many lines."""
        shape, steps = zip(*self._axes(boxes.axes), strict=True)
        strides = tuple(step * self.view.array.itemsize or PACK_BYTES for step in steps[1:])
        tallest = lines if lines <= MOST_HEIGHT else lines // 2
        height = tallest if boxes.depth_last else stage_depth(self.view)
        if not boxes.axes:
            return TensorMap(kind, shape, strides, height, boxes.inner)
        ends = ((m.cells.start, _high(m), m.stride) for m in phase[::-1][: boxes.axes])
        return TensorMap(kind, shape, strides, height, windows=Windows(*zip(*ends, strict=True)))

    def operand(self, boxes: Boxes, phase: Phase, channels: int) -> Operand:
        """`channels` are the source's, in whole stages."""
        fastest_first, plain = phase[::-1], Numbering.of()
        taps = Numbering.of(range(channels), *(meeting.taps for meeting in fastest_first))
        match self.reading:
            case Reading.WINDOWS:
                inner = Numbering.of(range(channels), *map(_offsets, fastest_first))
                outer = Numbering.of(*map(_corners, fastest_first))
            case Reading.PLANES:
                inner, outer = Numbering.of(range(self.view.pixels)), plain
            case Reading.PIXELS:
                inner, outer = plain, plain
            case Reading.FILTERS:
                inner, outer = taps, plain
            case Reading.COLUMNS:
                inner, outer = plain, taps
        return Operand(outer, inner) if boxes.depth_last else Operand(inner, outer)
