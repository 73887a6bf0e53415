"""The sub-convolutions of a pass, each of which is one GEMM subproblem.

In a strided dgrad, each output pixel is reached by only some of the taps. Pixels that share their
taps form a sub-convolution of stride 1, which multiplies no inserted zeros. Other passes have one.
"""

from collections.abc import Iterator
from itertools import product
from math import gcd, prod
from typing import NamedTuple, TypeAlias

from cupy_kernels._blocks.window import WindowAxis
from cupy_kernels._ops.conv.problem import Convolution


class SubConvAxis(NamedTuple):
    """`outputs[i]` and `taps[j]` read the input at `first + i * stride + j * dilation`.

    In dgrad the dilation is negative.
    """

    outputs: range
    taps: range
    first: int
    stride: int
    dilation: int
    input_size: int

    @property
    def inputs(self) -> range:
        """From the lowest input position that is read to the highest. Some may be padding."""
        reach = (len(self.taps) - 1) * self.dilation
        last = self.first + (len(self.outputs) - 1) * self.stride
        return range(self.first + min(reach, 0), last + max(reach, 0) + 1)

    @property
    def guard_bit(self) -> int | None:
        """The top bit of this axis's field in a PaddingMask, or None if it reads no padding."""
        inputs = self.inputs
        if inputs.start >= 0 and inputs.stop <= self.input_size:
            return None
        return (max(self.input_size - min(inputs.start, 0), inputs.stop) - 1).bit_length()


SubConv: TypeAlias = tuple[SubConvAxis, ...]


def _split_axis(axis: WindowAxis, is_transposed: bool) -> Iterator[SubConvAxis]:
    if not is_transposed:
        outputs, taps = range(axis.outputs), range(axis.window)
        yield SubConvAxis(outputs, taps, -axis.low, axis.stride, axis.dilation, axis.size)
        return
    # Taps that are this many apart reach the same outputs.
    period = axis.stride // gcd(axis.stride, axis.dilation)
    for tap in range(min(period, axis.window)):
        shift, first_output = divmod(tap * axis.dilation - axis.low, axis.stride)
        if outputs := range(first_output, axis.size, axis.stride):
            taps, dilation = range(tap, axis.window, period), period * axis.dilation // axis.stride
            yield SubConvAxis(outputs, taps, -shift, 1, -dilation, axis.outputs)


def subconvs_of(problem: Convolution) -> list[SubConv]:
    """No output pixel is in two of them, and one that no tap reaches is in none."""
    return list(product(*(_split_axis(axis, problem.is_transposed) for axis in problem.axes)))


def pixels_of(subconv: SubConv) -> int:
    return prod(len(axis.outputs) for axis in subconv)


def taps_of(subconv: SubConv) -> int:
    return prod(len(axis.taps) for axis in subconv)


def position_bits(subconv: SubConv) -> int:
    """The width of its PaddingMask. Bit 0 is a guard that is always there, for the end of K."""
    return 1 + sum(axis.guard_bit + 1 for axis in subconv if axis.guard_bit is not None)


def is_pointwise(problem: Convolution) -> bool:
    """Whether each output pixel depends on the same input pixel alone."""
    return all(
        (axis.window, axis.stride, axis.low, axis.outputs) == (1, 1, 0, axis.size)
        for axis in problem.axes
    )
