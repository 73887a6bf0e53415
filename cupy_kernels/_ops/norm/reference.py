"""The norms in NumPy, in double precision. Nothing is saved for the backward pass."""

from collections.abc import Sequence
from math import prod

import numpy as np

from cupy_kernels._blocks.activations.reference import activate
from cupy_kernels._blocks.reduce.problem import count_unit
from cupy_kernels._ops.norm.problem import Affine, Norm
from cupy_kernels._types import Array, Shape


def _rows(array: Array, axes: Sequence[int]) -> Array:
    """With `axes` merged into the last one, along which NumPy sums pairwise."""
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    return np.ascontiguousarray(moved, np.float64).reshape(-1, prod(array.shape[a] for a in axes))


def _slices(problem: Norm, array: Array) -> Array:
    if problem.groups is None:
        return _rows(array, problem.axes)
    return _rows(array, range(1, array.ndim)).reshape(len(array) * problem.groups, -1)


def _unsliced(problem: Norm, slices: Array, shape: Shape) -> Array:
    axes = problem.axes if problem.groups is None else ()
    order = sorted(range(len(shape)), key=axes.__contains__)
    return slices.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _normalized(problem: Norm, x: Array) -> tuple[Array, Array]:
    """x_hat and the standard deviations, by slices."""
    deviations = _slices(problem, x)
    if problem.is_centered:
        # Starting from one of the values keeps the mean of equal ones exact.
        deviations = deviations - deviations[:, :1]
        deviations -= deviations.mean(1, keepdims=True)
    unit = count_unit(count := deviations.shape[1])
    variance = ((deviations * unit**0.5) ** 2).sum(1, keepdims=True) / (count * unit)
    # A variance that overflowed would silently make every x_hat 0.
    std = np.sqrt(np.where(variance == np.inf, np.nan, variance) + problem.eps)
    return deviations / std, std


def _spread(problem: Norm, parameter: Array | None, shape: Shape, otherwise: float) -> Array:
    if parameter is None:
        return np.float64(otherwise)
    sizes = [size if axis in problem.axes else 1 for axis, size in enumerate(shape)]
    return parameter.astype(np.float64).reshape(sizes)


def _scaled(problem: Norm, x_hat: Array, affine: Affine) -> Array:
    weight = _spread(problem, affine.weight, x_hat.shape, 1)
    return np.asarray(x_hat * weight + _spread(problem, affine.bias, x_hat.shape, 0))


def normalize(problem: Norm, x: Array, affine: Affine, y: Array, *, saves: bool) -> None:
    x_hat = _unsliced(problem, _normalized(problem, x)[0], x.shape)
    activate(problem.activation, _scaled(problem, x_hat, affine), None, y)


def backward(
    problem: Norm, dy: Array, x: Array, affine: Affine, saved: None, dx: Array, sums: Affine
) -> None:
    sliced, std = _normalized(problem, x)
    x_hat, dz = _unsliced(problem, sliced, x.shape), dy.astype(np.float64)
    if not problem.activation.is_identity:
        activate(problem.activation, _scaled(problem, x_hat, affine), dz, dz)
    others = [axis for axis in range(x.ndim) if axis not in problem.axes]
    for gradient, terms in zip(sums, (dz * x_hat, dz), strict=True):
        if gradient is not None:
            gradient[...] = _rows(terms, others).sum(1).reshape(gradient.shape)
    if dx is not None:
        g = _slices(problem, dz * _spread(problem, affine.weight, x.shape, 1))
        centered = g - g.mean(1, keepdims=True) if problem.is_centered else g
        result = (centered - sliced * (g * sliced).mean(1, keepdims=True)) / std
        dx[...] = _unsliced(problem, result, x.shape)
