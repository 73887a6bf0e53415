"""A validated convolution."""

from math import prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._blocks.boundary.problem import ZEROS, Extension, Widths
from cupy_kernels._blocks.window import Window
from cupy_kernels._types import FLOAT32, FLOAT64, Array, DType, Shape


class Convolution(NamedTuple):
    """A linear map from a source to a target, whose weights are never flipped.

    It leads from the window's cells to its outputs or, if it `is_transposed`, the other way.
    Either way the weights are (the outputs' channels, the cells' channels in a group, taps...).
    One that `has_footprint` is SciPy's: it leaves out weights of 0, and its arrays have any dtypes.
    """

    axes: Window
    groups: int
    algo: str = "auto"
    tf32: bool = False
    is_transposed: bool = False
    conjugates: bool = False
    extension: Extension = ZEROS
    has_footprint: bool = False

    @property
    def adjoint(self) -> "Convolution":
        return self._replace(
            is_transposed=not self.is_transposed,
            conjugates=not self.conjugates,
            extension=Extension(self.extension.mode),
        )

    @property
    def taps(self) -> int:
        return prod(axis.window for axis in self.axes)

    @property
    def phases(self) -> int:
        """The product of the strides."""
        return prod(axis.stride for axis in self.axes if axis.outputs > 1)

    @property
    def widths(self) -> Widths:
        return tuple((axis.low, axis.high) for axis in self.axes)

    @property
    def needs_padded_copy(self) -> bool:
        """For an algorithm that can only add zeros."""
        return not self.extension.is_zeros or min(map(min, self.widths)) < 0

    @property
    def on_padded(self) -> "Convolution":
        """The same, for cells that already include their padding."""
        axes = (a._replace(size=a.low + a.size + a.high, low=0, high=0) for a in self.axes)
        return self._replace(axes=tuple(axes), extension=ZEROS)

    def padded_shape(self, shape: Shape) -> Shape:
        """Of images with the first two axes of `shape`."""
        return *shape[:2], *(axis.size for axis in self.on_padded.axes)


def value_dtype(source: Array, target: Array, w: Array) -> DType:
    """The type that arithmetic is done in. The two images set its precision."""
    is_wide = target.dtype.kind in "biu" or any(
        array.dtype.char in "dD" or (array.dtype.kind in "iu" and array.itemsize > 2)
        for array in (source, target)
    )
    real = FLOAT64 if is_wide else FLOAT32
    return np.result_type(real, 1j) if "c" in {a.dtype.kind for a in (source, target, w)} else real
