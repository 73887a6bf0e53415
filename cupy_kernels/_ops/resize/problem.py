"""Resizing, with positions as exact fractions."""

from enum import IntEnum
from typing import NamedTuple


class Filter(IntEnum):
    """The value is the radius, in cells. Nearest takes the cell at or before a position."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2


class ResizeAxis(NamedTuple):
    """Output i lies at cell `(i * step + start) / unit`.

    The filter is stretched by `width / unit`, which is 1 unless it antialiases.
    """

    inputs: int
    outputs: int
    step: int
    start: int
    unit: int
    width: int


class Resize(NamedTuple):
    """Taps past an end repeat its cell. `antialias` drops them, and rescales the rest."""

    axes: tuple[ResizeAxis, ...]
    filter: Filter
    antialias: bool

    @property
    def sharpness(self) -> float:
        """The a of Keys' cubic. PyTorch follows OpenCV, or Pillow when it antialiases."""
        return -0.5 if self.antialias else -0.75

    def reach(self, axis: ResizeAxis) -> tuple[int, int]:
        """A cell at c units weighs in the positions strictly between c - below and c + above."""
        radius = self.filter * axis.width
        return (radius, radius) if radius else (1, axis.unit)
