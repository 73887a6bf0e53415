"""Resizing, with positions as exact fractions."""

from typing import NamedTuple


class ResizeAxis(NamedTuple):
    """Output i lies at cell `(i * step + start) / unit`, kept within the `inputs` cells."""

    inputs: int
    outputs: int
    step: int
    start: int
    unit: int


class Resize(NamedTuple):
    """Unless it `is_linear`, an output takes the cell at or before its position."""

    axes: tuple[ResizeAxis, ...]
    is_linear: bool
