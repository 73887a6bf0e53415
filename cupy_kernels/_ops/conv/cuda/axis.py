"""The host's side of ConvAxis in kernels_cu/conv/view.cuh."""

from typing import NamedTuple

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._blocks.window import WindowAxis


class ConvAxis(NamedTuple):
    stride: Divisor
    dilation: int
    pad: int
    window: int
    input_size: int

    @classmethod
    def of(cls, axis: WindowAxis, is_transposed: bool) -> "ConvAxis":
        size = axis.outputs if is_transposed else axis.size
        return cls(Divisor.of(axis.stride), axis.dilation, axis.low, axis.window, size)
