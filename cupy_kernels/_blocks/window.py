"""How a window slides over the spatial axes, for pooling and convolution alike."""

from math import gcd
from typing import NamedTuple, TypeAlias


class WindowAxis(NamedTuple):
    """Tap k of output o lies at cell `o * stride - low + k * dilation`, of `size` real ones."""

    size: int
    window: int
    stride: int
    dilation: int
    low: int
    high: int
    outputs: int

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the real cells. It may be negative."""
        return (self.outputs - 1) * self.stride - self.low + self.span - self.size

    @property
    def plainest(self) -> "WindowAxis":
        """A stride or a dilation that is never used would stand in the way of a fast kernel."""
        dilation = self.dilation if self.window > 1 else 1
        stride = self.stride if self.outputs > 1 else self.span
        return self._replace(stride=stride, dilation=dilation)

    def first_empty_output(self) -> int | None:
        """The first output whose taps all miss the real cells, if there is one."""
        if self.outputs and (self.low >= self.span or self.size == 0):
            return 0
        if self.dilation > self.size:
            # A window that starts in the padding may step over the input, in a repeating pattern.
            period = self.dilation // gcd(self.dilation, self.stride)
            for output in range(min(self.outputs, period, -(-self.low // self.stride))):
                if (output * self.stride - self.low) % self.dilation >= self.size:
                    return output
        past_the_end = -(-(self.size + self.low) // self.stride)
        return past_the_end if past_the_end < self.outputs else None


Window: TypeAlias = tuple[WindowAxis, ...]

UNIT_AXIS = WindowAxis(size=1, window=1, stride=1, dilation=1, low=0, high=0, outputs=1)


def in_three_axes(window: Window) -> Window:
    return (UNIT_AXIS, UNIT_AXIS, *window)[-3:]
