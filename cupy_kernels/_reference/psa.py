"""Point-wise spatial attention in NumPy.

The matrix is built transposed, as [image, target, source], a block of targets at a time. The
functions write into their last arguments, whose last two axes merge into one without a copy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupy_kernels._problems.psa import Psa, flat
from cupy_kernels._types import Array, compute_dtype

BLOCK_ELEMENTS = 2**21


class _Block(NamedTuple):
    """Entry i of `entries`, in the block's matrix, comes from entry i of `cells`, in attention."""

    targets: slice
    entries: tuple[slice, Array, Array]
    cells: tuple[slice | Array, ...]


def _widened(array: Array) -> Array:
    return np.ascontiguousarray(flat(array), compute_dtype(array.dtype))


def _blocks(problem: Psa, images: int) -> Iterator[_Block]:
    window = problem.window
    step = max(1, BLOCK_ELEMENTS // max(1, images * window.pixels))

    def cell_index(target: Array, size: int, centre: int) -> Array:
        """Along one axis, the cell that links each target to each source."""
        source, target = np.broadcast_arrays(np.arange(size), target[:, None])
        owner, other = (source, target) if problem.distribute else (target, source)
        return other - window.moves * owner + centre

    for start in range(0, window.pixels, step):
        stop = min(start + step, window.pixels)
        rows, cols = np.divmod(np.arange(start, stop), window.width)
        u = cell_index(rows, window.height, window.centre_row)
        v = cell_index(cols, window.width, window.centre_col)
        u_inside, v_inside = (u >= 0) & (u < window.mask_height), (v >= 0) & (v < window.mask_width)
        target, row, col = np.nonzero(u_inside[:, :, None] & v_inside[:, None, :])
        owner = (row, col) if problem.distribute else (rows[target], cols[target])
        yield _Block(
            targets=slice(start, stop),
            entries=(slice(None), target, row * window.width + col),
            cells=(slice(None), u[target, row] * window.mask_width + v[target, col], *owner),
        )


def _weights(problem: Psa, attention: Array, block: _Block) -> Array:
    shape = len(attention), block.targets.stop - block.targets.start, problem.window.pixels
    weights = np.zeros(shape, compute_dtype(attention.dtype))
    weights[block.entries] = attention[block.cells]
    if problem.softmax:
        weights -= weights.max(axis=2, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=2, keepdims=True)
    return weights


def psa_mask(problem: Psa, attention: Array, matrix: Array) -> None:
    for block in _blocks(problem, len(attention)):
        flat(matrix)[:, :, block.targets] = _weights(problem, attention, block).swapaxes(1, 2)


def psa_mask_backward(problem: Psa, dy: Array, dattention: Array) -> None:
    dattention[...] = 0
    gradient = flat(dy).swapaxes(1, 2)
    for block in _blocks(problem, len(dy)):
        dattention[block.cells] = gradient[:, block.targets][block.entries]


def psa(problem: Psa, x: Array, attention: Array, y: Array) -> None:
    features = _widened(x)
    for block in _blocks(problem, len(x)):
        weights = _weights(problem, attention, block)
        flat(y)[:, :, block.targets] = features @ weights.swapaxes(1, 2) / problem.normalization


def psa_backward(
    problem: Psa,
    dy: Array,
    x: Array,
    attention: Array,
    saved: None,
    dx: Array | None,
    dattention: Array | None,
) -> None:
    features, upstream = _widened(x), _widened(dy) / problem.normalization
    # Over many blocks, a float32 running sum would lose what the products keep.
    total = np.zeros(features.shape, np.float64)
    if dattention is not None:
        dattention[...] = 0
    for block in _blocks(problem, len(x)):
        weights = _weights(problem, attention, block)
        if dx is not None:
            total += upstream[:, :, block.targets] @ weights
        if dattention is not None:
            gradient = upstream[:, :, block.targets].swapaxes(1, 2) @ features
            if problem.softmax:
                gradient -= (weights * gradient).sum(axis=2, keepdims=True)
                gradient *= weights
            dattention[block.cells] = gradient[block.entries]
    if dx is not None:
        flat(dx)[...] = total
