"""Padding and its adjoint in NumPy, one axis after another."""

import numpy as np

from cupy_kernels._blocks.boundary.problem import Extension, Widths
from cupy_kernels._types import Array, wide_dtype


def _cells(extension: Extension, size: int, positions: Array) -> Array:
    """The cells that positions repeat, unless the mode is constant."""
    if (period := extension.period(size)) is None:
        return positions.clip(0, size - 1)
    phases = positions % period
    return np.where(phases < size, phases, extension.mirror(size) - phases)


def _parts(size: int, low: int, high: int) -> tuple[slice, slice, Array]:
    """The cells that are kept, their places in the padded axis, and its other places."""
    length = low + size + high
    begin, end = (min(max(place, 0), length) for place in (low, low + size))
    kept = slice(begin - low, end - low) if begin < end else slice(0)
    return kept, slice(begin, end), np.r_[:begin, end:length]


def _cropping_first(widths: Widths) -> list[int]:
    """Axes from the end, in an order that keeps every step's result small."""
    return sorted(
        (a for a in range(-len(widths), 0) if any(widths[a])), key=lambda a: sum(widths[a])
    )


def pad(extension: Extension, widths: Widths, x: Array, y: Array) -> None:
    axes = _cropping_first(widths)
    if not axes:
        y[...] = x
    for axis in axes:
        (low, high), shape = widths[axis], list(x.shape)
        kept, places, margins = _parts(size := shape[axis], low, high)
        shape[axis] += low + high
        padded = y if axis == axes[-1] else np.empty(shape, x.dtype)
        source, target = np.moveaxis(x, axis, 0), np.moveaxis(padded, axis, 0)
        target[places] = source[kept]
        is_constant = extension.mode == "constant" or not margins.size
        target[margins] = (
            extension.value if is_constant else source[_cells(extension, size, margins - low)]
        )
        x = padded


def pad_adjoint(extension: Extension, widths: Widths, dy: Array, dx: Array) -> None:
    for axis in _cropping_first(widths)[::-1]:
        (low, high), size, terms = widths[axis], dx.shape[axis], np.moveaxis(dy, axis, 0)
        kept, places, margins = _parts(size, low, high)
        sums = np.zeros_like(terms, wide_dtype(dy.dtype), shape=(size, *terms.shape[1:]))
        sums[kept] = terms[places]
        if extension.mode != "constant":
            repeats = terms[margins].astype(sums.dtype)
            np.add.at(sums, _cells(extension, size, margins - low), repeats)
        dy = np.moveaxis(sums, 0, axis)
    dx[...] = dy
