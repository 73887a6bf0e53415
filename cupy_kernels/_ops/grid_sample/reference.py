"""grid_sample in NumPy, in double precision, one corner after another."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from cupy_kernels._ops.grid_sample.problem import Sampling
from cupy_kernels._types import Array, Shape, wide_dtype


class _Points(NamedTuple):
    """Each array is (image, point, axis), with the axes in the order of x's."""

    sizes: Shape
    is_linear: bool
    cells: Array
    fractions: Array
    slopes: Array
    is_nan: Array

    @classmethod
    def of(cls, problem: Sampling, grid: Array, sizes: Shape) -> "_Points":
        values = grid.astype(np.float64).reshape(len(grid), -1, len(sizes))[..., ::-1]
        last = np.array(sizes) - 1.0
        scale = (last if problem.aligns_corners else last + 1) / 2
        slopes = np.broadcast_to(scale, values.shape)
        if problem.padding == "reflection":
            values = values - 4 * np.rint(values / 4)
            slopes = np.where(abs(values) > 1, -slopes, slopes)
            values = np.where(abs(values) > 1, np.copysign(2, values) - values, values)
        is_nan = np.isnan(values).any(-1, keepdims=True)
        at = values.clip(-(2.0**40), 2.0**40) * scale + last / 2
        if problem.padding != "zeros":
            slopes, at = slopes * ((at > 0) & (at < last)), at.clip(0, last)
        at = np.where(is_nan, -2, at if problem.is_linear else np.rint(at)).clip(-2, last + 2)
        cells = np.floor(at)
        return cls(sizes, problem.is_linear, cells.astype(np.intp), at - cells, slopes, is_nan)

    def corners(self) -> Iterator[tuple[Array, tuple[Array, Array], Array, Array]]:
        """Each one's bits, its (image, cell), whether that is real, and its weight's factors."""
        images = np.arange(len(self.cells))[:, None]
        for bits in map(np.array, product(range(1 + self.is_linear), repeat=len(self.sizes))):
            cells = self.cells + bits
            flat = np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), self.sizes, mode="clip")
            is_inside = ((cells >= 0) & (cells < self.sizes)).all(-1, keepdims=True)
            yield (
                bits,
                (images, flat),
                is_inside,
                np.where(bits, self.fractions, 1 - self.fractions),
            )


def _by_pixel(images: Array) -> Array:
    """(image, pixel, channel)."""
    flat = images.reshape(*images.shape[:2], prod(images.shape[2:]))
    return flat.astype(wide_dtype(images.dtype)).swapaxes(1, 2)


def sample(problem: Sampling, x: Array, grid: Array, y: Array) -> None:
    points, pixels = _Points.of(problem, grid, x.shape[2:]), _by_pixel(x)
    sums = np.where(points.is_nan, np.nan, 0)
    for _, at, is_inside, factors in points.corners():
        sums = sums + np.where(is_inside, pixels[at] * factors.prod(-1, keepdims=True), 0)
    y[...] = sums.swapaxes(1, 2).reshape(y.shape)


def image_gradient(problem: Sampling, dy: Array, grid: Array, dx: Array) -> None:
    upstream = _by_pixel(dy)
    sums = np.zeros((len(dx), prod(dx.shape[2:]), dx.shape[1]), upstream.dtype)
    for _, at, is_inside, factors in _Points.of(problem, grid, dx.shape[2:]).corners():
        np.add.at(sums, at, np.where(is_inside, upstream * factors.prod(-1, keepdims=True), 0))
    dx[...] = sums.swapaxes(1, 2).reshape(dx.shape)


def grid_gradient(problem: Sampling, dy: Array, x: Array, grid: Array, dgrid: Array) -> None:
    points, pixels, upstream = _Points.of(problem, grid, x.shape[2:]), _by_pixel(x), _by_pixel(dy)
    sums, rank = np.zeros(points.fractions.shape), len(points.sizes)
    for bits, at, is_inside, factors in points.corners():
        dots = np.where(is_inside, (upstream.conj() * pixels[at]).real.sum(-1, keepdims=True), 0)
        # Row a has the factors of the weight's derivative along axis a.
        sums += dots * np.where(np.eye(rank), 2 * bits - 1, factors[..., None, :]).prod(-1)
    sums = np.where(points.is_nan, np.nan, np.where(points.slopes, sums * points.slopes, 0))
    dgrid[...] = sums[..., ::-1].reshape(dgrid.shape)
