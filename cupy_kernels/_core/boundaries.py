"""Checks of boundary modes."""

from collections.abc import Iterable

from cupy_kernels._blocks.boundary.problem import MODES, Extension
from cupy_kernels._core import checks

# PyTorch's names for three of NumPy's modes.
_SYNONYMS = {"zeros": "constant", "replicate": "edge", "circular": "wrap"}


def boundary_mode(function: str, name: str, value: object) -> str:
    mode = checks.choice(function, name, value, (*MODES, *_SYNONYMS))
    return _SYNONYMS.get(mode, mode)


def check_extensible(
    function: str, extension: Extension, axes: Iterable[tuple[int, int, int]]
) -> None:
    """`axes` are each one's size and its low and high padding."""
    for size, low, high in axes:
        if size == 0 and low + high > 0 and extension.mode != "constant":
            raise ValueError(
                f"{function}: an axis of 0 cells has none for mode {extension.mode!r} to repeat "
                f"in its padding ({low}, {high})"
            )
