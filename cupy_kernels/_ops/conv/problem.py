"""A validated convolution."""

from math import prod
from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import IDENTITY, Activation
from cupy_kernels._blocks.window import Window
from cupy_kernels._types import Array


class Convolution(NamedTuple):
    """A linear map from a source to a target, whose weights are never flipped.

    It leads from the window's cells to its outputs or, if it `is_transposed`, the other way.
    Either way the weights are (the outputs' channels, the cells' channels in a group, taps...).
    """

    axes: Window
    groups: int
    algo: str = "auto"
    tf32: bool = False
    is_transposed: bool = False
    conjugates: bool = False

    @property
    def adjoint(self) -> "Convolution":
        return self._replace(is_transposed=not self.is_transposed, conjugates=not self.conjugates)

    @property
    def taps(self) -> int:
        return prod(axis.window for axis in self.axes)


class Epilogue(NamedTuple):
    """What happens to each sum before it is rounded. The activation draws no random numbers."""

    bias: Array | None = None
    activation: Activation = IDENTITY
