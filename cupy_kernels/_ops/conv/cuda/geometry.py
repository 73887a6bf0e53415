"""The host's side of kernels_cu/conv/geometry.cuh."""

from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.window import WindowAxis


class Slide(NamedTuple):
    stride: Divisor
    dilation: int
    low: int
    window: int
    source_size: int

    @classmethod
    def of(cls, axis: WindowAxis, is_transposed: bool) -> "Slide":
        size = axis.outputs if is_transposed else axis.size
        return cls(Divisor.of(axis.stride), axis.dilation, axis.low, axis.window, size)
