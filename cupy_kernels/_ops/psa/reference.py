"""Point-wise spatial attention in NumPy, in double precision.

The matrix is built transposed, as [image, target, source], a block of targets at a time. A block
holds only the band of rows that its masks reach. The other pixels share a weight, so one last
source stands for them all, with their mean for its features and their total weight for its own.
The functions write into their last arguments, whose last two axes merge into one without a copy.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from cupy_kernels._ops.psa.problem import Psa, Window, flat
from cupy_kernels._types import Array

BLOCK_ELEMENTS = 2**21


class _Band(NamedTuple):
    """The rows from `top` up to `bottom`, and how many pixels lie inside and outside them."""

    top: int
    bottom: int
    inside: int
    outside: int

    @classmethod
    def around(cls, problem: Psa, first_row: int, last_row: int) -> "_Band":
        """The sources that masks link to the targets in these rows."""
        window, top, bottom = problem.window, 0, problem.window.height
        if window.moves:
            reach = window.centre_row, window.mask_height - 1 - window.centre_row
            above, below = reach[::-1] if problem.distribute else reach
            top, bottom = max(top, first_row - above), min(bottom, last_row + below + 1)
        inside = (bottom - top) * window.width
        return cls(top, bottom, inside, window.pixels - inside)


class _Block(NamedTuple):
    """Entry i of `entries`, in the block's matrix, comes from entry i of `cells`, in attention."""

    targets: slice
    band: _Band
    entries: tuple[slice, Array, Array]
    cells: tuple[slice | Array, ...]


def _widened(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float64)


class _Features:
    """`x`, as the sources of each band."""

    def __init__(self, window: Window, x: Array) -> None:
        self.x, self.headroom = _widened(x), window.headroom
        self.row_sums = (self.x / self.headroom).sum(axis=3)

    def of(self, band: _Band) -> Array:
        inside = flat(self.x[:, :, band.top : band.bottom])
        if not band.outside:
            return inside
        # The total minus the band would lose the others to one huge value inside it.
        others = np.delete(self.row_sums, slice(band.top, band.bottom), axis=2)
        mean = others.sum(axis=2, keepdims=True) / (band.outside / self.headroom)
        return np.concatenate((inside, mean), axis=2)


def _targets_per_block(window: Window, images: int) -> int:
    elements = BLOCK_ELEMENTS // max(1, images)
    widest_band = min(window.pixels, (window.mask_height + 1) * window.width + isqrt(elements))
    return max(1, elements // max(1, widest_band))


def _blocks(problem: Psa, images: int) -> Iterator[_Block]:
    window = problem.window
    step = _targets_per_block(window, images)

    def cell_index(target: Array, source: Array, centre: int) -> Array:
        """Along one axis, the cell that links each target to each source."""
        source, target = np.broadcast_arrays(source, target[:, None])
        owner, other = (source, target) if problem.distribute else (target, source)
        return other - window.moves * owner + centre

    for start in range(0, window.pixels, step):
        stop = min(start + step, window.pixels)
        rows, cols = np.divmod(np.arange(start, stop), window.width)
        band = _Band.around(problem, int(rows[0]), int(rows[-1]))
        u = cell_index(rows, np.arange(band.top, band.bottom), window.centre_row)
        v = cell_index(cols, np.arange(window.width), window.centre_col)
        u_inside, v_inside = (u >= 0) & (u < window.mask_height), (v >= 0) & (v < window.mask_width)
        target, row, col = np.nonzero(u_inside[:, :, None] & v_inside[:, None, :])
        owner = (band.top + row, col) if problem.distribute else (rows[target], cols[target])
        yield _Block(
            targets=slice(start, stop),
            band=band,
            entries=(slice(None), target, row * window.width + col),
            cells=(slice(None), u[target, row] * window.mask_width + v[target, col], *owner),
        )


def _weights(problem: Psa, attention: Array, block: _Block) -> Array:
    band, targets = block.band, block.targets.stop - block.targets.start
    shape = len(attention), targets, band.inside + bool(band.outside)
    weights = np.zeros(shape)
    weights[block.entries] = attention[block.cells]
    if problem.softmax:
        weights -= weights.max(axis=2, keepdims=True)
        np.exp(weights, out=weights)
        weights[:, :, band.inside :] *= band.outside
        weights /= weights.sum(axis=2, keepdims=True)
    return weights


def _in_band(problem: Psa, matrix: Array, block: _Block) -> Array:
    """The block's part of a whole matrix."""
    first = block.band.top * problem.window.width
    return flat(matrix).swapaxes(1, 2)[:, block.targets, first : first + block.band.inside]


def psa_mask(problem: Psa, attention: Array, matrix: Array) -> None:
    matrix[...] = 0
    for block in _blocks(problem, len(attention)):
        _in_band(problem, matrix, block)[block.entries] = attention[block.cells]


def psa_mask_backward(problem: Psa, dy: Array, dattention: Array) -> None:
    dattention[...] = 0
    for block in _blocks(problem, len(dy)):
        dattention[block.cells] = _in_band(problem, dy, block)[block.entries]


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> None:
    features = _Features(problem.window, x)
    for block in _blocks(problem, len(x)):
        weights = _weights(problem, attention, block).swapaxes(1, 2)
        flat(y)[:, :, block.targets] = features.of(block.band) @ weights / problem.normalization


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    features, upstream = _Features(problem.window, x), flat(_widened(dy)) / problem.normalization
    by_pixel, by_row = np.zeros(x.shape), np.zeros(x.shape[:3])
    if dattention is not None:
        dattention[...] = 0
    for block in _blocks(problem, len(x)):
        band, weights = block.band, _weights(problem, attention, block)
        if dx is not None:
            product = upstream[:, :, block.targets] @ weights
            flat(by_pixel[:, :, band.top : band.bottom])[...] += product[:, :, : band.inside]
            if band.outside:
                for rows in by_row[:, :, : band.top], by_row[:, :, band.bottom :]:
                    rows += product[:, :, -1:] / band.outside
        if dattention is not None:
            gradient = upstream[:, :, block.targets].swapaxes(1, 2) @ features.of(band)
            if problem.softmax:
                gradient -= (weights * gradient).sum(axis=2, keepdims=True)
                gradient *= weights
            dattention[block.cells] = gradient[block.entries]
    if dx is not None:
        dx[...] = by_pixel + by_row[..., None]
