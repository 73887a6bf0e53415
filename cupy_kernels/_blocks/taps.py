"""The host's side of kernels_cu/common/taps.cuh."""

from dataclasses import dataclass

from cupy_kernels._blocks.divisor import ceil_div
from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._runtime.signature import Instance


@dataclass(frozen=True)
class Taps(Instance):
    window: int
    stride: int
    dilation: int
    pad: int
    tile: int
    is_backward: bool

    @classmethod
    def of(cls, axis: WindowAxis, windows: int, is_backward: bool) -> "Taps":
        """For a tile of that many windows. Backward, each has a stride's worth of dx."""
        tile = windows * axis.stride if is_backward else windows
        return cls(axis.window, axis.stride, axis.dilation, axis.low, tile, is_backward)

    @property
    def step(self) -> int:
        return self.tile // self.stride if self.is_backward else self.tile * self.stride

    @property
    def reads(self) -> int:
        """About how many inputs a tile spans, with its halo."""
        span = (self.window - 1) * self.dilation + 1
        extra = ceil_div(span, self.stride) - 1 if self.is_backward else span - self.stride
        return self.step + max(extra, 0)
