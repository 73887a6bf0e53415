"""One axis of a pass as dense correlations, in which result t reads the signal at t + k for tap k.

With g = gcd(stride, dilation), write output o as q * (dilation / g) + r, and tap k as
j * (stride / g) + p. They meet at cell (q + j) * lcm(stride, dilation) + r * stride + p * dilation,
less the padding. So each pair of phases r and p is a dense correlation over q and j.
"""

from enum import Enum, auto
from math import gcd
from typing import NamedTuple

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.window import WindowAxis


class ConvPass(Enum):
    """The signal, the filter and the result are (x, w, y), (dy, w, dx) or (x, dy, dw)."""

    FPROP = auto()
    DGRAD = auto()
    WGRAD = auto()


class Mode(NamedTuple):
    """An index, and how far each step of it moves the operands."""

    extent: int = 1
    signal: int = 0
    filter: int = 0
    result: int = 0

    def tiled(self, tile: int) -> "Mode":
        return Mode(ceil_div(self.extent, tile), *(step * tile for step in self[1:]))


class FirAxis(NamedTuple):
    """`results` and `taps` are t and k. Blocks share out `phases`, and add up over `summed`.

    With `has_gaps`, some positions of the result are never reached.
    """

    starts: tuple[int, int, int]
    results: Mode
    taps: Mode
    phases: tuple[Mode, ...]
    summed: tuple[Mode, ...]
    has_gaps: bool = False

    @property
    def signal_step(self) -> int:
        return self.results.signal or self.taps.signal


def _backward(axis: WindowAxis, by_taps: bool) -> FirAxis:
    """Result t reads dy at t - j. Counting t downwards makes that a correlation too."""
    size, window, stride, dilation, low, _, outputs = axis
    common = gcd(stride, dilation)
    tap_period, output_period = stride // common, 1 if by_taps else dilation // common
    r = Mode(min(output_period, outputs), signal=1, result=stride)
    p = Mode(min(tap_period, window), filter=1, result=dilation)
    j = Mode(ceil_div(window, tap_period), signal=-dilation // common, filter=tap_period)
    step, latest = stride * output_period, (r.extent - 1) * stride + (p.extent - 1) * dilation
    first, last = ceil_div(low - latest, step), (size - 1 + low) // step
    results = Mode(max(last - first + 1, 1), signal=-output_period, result=-step)
    starts, has_gaps = (last * output_period, 0, last * step - low), r.extent * p.extent < step
    if by_taps:
        return FirAxis(starts, results, Mode(), (p,), (j,), has_gaps)
    return FirAxis(starts, results, j, (r, p), (), has_gaps)


def decomposed(axis: WindowAxis, kind: ConvPass, by_taps: bool) -> FirAxis:
    """`by_taps` makes each tap a phase. That reuses no loads, but keeps dilated ones dense."""
    if axis.outputs == 1:
        axis = axis._replace(stride=1)
    if kind is ConvPass.DGRAD:
        return _backward(axis, by_taps)
    _, window, stride, dilation, low, _, outputs = axis
    common = gcd(stride, dilation)
    tap_period, output_period = (window, 1) if by_taps else (stride // common, dilation // common)
    step = stride * output_period
    r, q = (min(output_period, outputs), stride), (ceil_div(outputs, output_period), step)
    p, j = (min(tap_period, window), dilation), (ceil_div(window, tap_period), step)
    if kind is ConvPass.FPROP:
        modes = Mode(*q, 0, output_period), Mode(*j, tap_period), Mode(*r, 0, 1), Mode(*p, 1)
    else:
        modes = Mode(*j, 0, tap_period), Mode(*q, output_period), Mode(*p, 0, 1), Mode(*r, 1)
    return FirAxis((-low, 0, 0), modes[0], modes[1], modes[2:3], modes[3:])
