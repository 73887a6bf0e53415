"""Max, average and adaptive average pooling."""

from enum import Enum, auto
from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.window import Window, WindowAxis


class Kind(Enum):
    """An adaptive mean goes by each axis's `size` and `outputs`, and `window` is about its size."""

    MAX = auto()
    MEAN = auto()
    ADAPTIVE_MEAN = auto()


class Pooling(NamedTuple):
    """With `follows_shape`, the window was not given but worked out from the input's size."""

    kind: Kind
    axes: Window
    counts_padding: bool = False
    follows_shape: bool = False

    @property
    def taps(self) -> int:
        return prod(axis.window for axis in self.axes)

    def counted(self, axis: WindowAxis) -> tuple[int, int]:
        """The range of an axis's cells that count in a mean."""
        return (-axis.low, axis.size + axis.high) if self.counts_padding else (0, axis.size)
