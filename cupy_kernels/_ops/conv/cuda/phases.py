"""Which cells and taps meet in each product of an implicit GEMM."""

from collections.abc import Iterator
from itertools import product
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._ops.conv.problem import Convolution


class Meeting(NamedTuple):
    """Along one axis, target i and tap j meet at the source's `first + i * stride + j * step`."""

    targets: range
    taps: range
    first: int
    stride: int
    step: int
    source_size: int

    @property
    def cells(self) -> range:
        """From the lowest source cell that is met to the highest. Some may be padding."""
        reach = (len(self.taps) - 1) * self.step
        last = self.first + (len(self.targets) - 1) * self.stride
        return range(self.first + min(reach, 0), last + max(reach, 0) + 1)

    @property
    def guard_bit(self) -> int | None:
        """The top bit of a field that can hold each cell, or None if none is padding."""
        cells = self.cells
        if cells.start >= 0 and cells.stop <= self.source_size:
            return None
        return (max(self.source_size - min(cells.start, 0), cells.stop) - 1).bit_length()


Phase: TypeAlias = tuple[Meeting, ...]


def _meetings(axis: WindowAxis, is_transposed: bool) -> Iterator[Meeting]:
    if not is_transposed:
        outputs, taps = range(axis.outputs), range(axis.window)
        yield Meeting(outputs, taps, -axis.low, axis.stride, axis.dilation, axis.size)
        return
    # Taps that are this many apart reach the same cells.
    period = axis.stride // gcd(axis.stride, axis.dilation)
    for tap in range(min(period, axis.window)):
        outputs_before, cell = divmod(tap * axis.dilation - axis.low, axis.stride)
        if cells := range(cell, axis.size, axis.stride):
            taps, step = range(tap, axis.window, period), period * axis.dilation // axis.stride
            yield Meeting(cells, taps, -outputs_before, 1, -step, axis.outputs)


def phases_of(problem: Convolution) -> list[Phase]:
    """No target is in two of them, and one that no tap reaches is in none."""
    return list(product(*(_meetings(axis, problem.is_transposed) for axis in problem.axes)))


def pixels_of(phase: Phase) -> int:
    return prod(len(meeting.targets) for meeting in phase)


def taps_of(phase: Phase) -> int:
    return prod(len(meeting.taps) for meeting in phase)


def cell_bits(phase: Phase) -> int:
    """The length of the word that holds a cell. Bit 0 is a guard that is always there."""
    return 1 + sum(m.guard_bit + 1 for m in phase if m.guard_bit is not None)


def is_pointwise(problem: Convolution) -> bool:
    """Whether each pixel of the target depends on the same pixel of the source alone."""
    return all(
        (axis.window, axis.stride, axis.low, axis.outputs) == (1, 1, 0, axis.size)
        for axis in problem.axes
    )
