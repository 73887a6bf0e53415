"""Batch norm in NumPy, in double precision."""

from math import prod

import numpy as np

from cupy_kernels._blocks.activations.problem import Blend
from cupy_kernels._blocks.activations.reference import activation
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._blocks.reduce.problem import count_unit
from cupy_kernels._ops.batch_norm.problem import BatchNorm, Channels
from cupy_kernels._types import Array


def _count(x: Array) -> int:
    return int(prod((x.shape[0], *x.shape[2:])))


def _total(terms: Array) -> Array:
    # NumPy sums pairwise only along a contiguous axis.
    rows = np.moveaxis(terms, 1, 0).reshape(terms.shape[1], _count(terms))
    return np.ascontiguousarray(rows).sum(1)


def _spread(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _filled(channels: Channels, x: Array) -> Channels:
    pairs = zip(channels, (1.0, 0.0, 0.0, 0.0), strict=True)
    return Channels(*(np.full(x.shape[1], d) if a is None else a.astype(float) for a, d in pairs))


def _parts(problem: BatchNorm, x: Array, channels: Channels) -> tuple[Array, Array, Array]:
    """x_hat, the activation's argument, and its derivative by x."""
    weight, bias, mean, variance = (_spread(values, x) for values in _filled(channels, x))
    # A variance that overflowed would silently make every x_hat 0.
    std = np.sqrt(np.where(variance == np.inf, np.nan, variance) + problem.eps)
    x_hat = (x.astype(np.float64) - mean) / std
    z = x_hat * weight + bias
    if problem.residual is not None:
        z += problem.residual.astype(np.float64)
    return x_hat, z, weight / std


def normalize(
    problem: BatchNorm, x: Array, channels: Channels, y: Array, *, saves: bool = False
) -> Array | None:
    activation(problem.activation, Pass.VALUE, Blend(), _parts(problem, x, channels)[1], None, y)
    return np.stack(_filled(channels, x), axis=1) if saves else None


def train(problem: BatchNorm, x: Array, channels: Channels, y: Array | None) -> Array:
    """Find the batch's statistics, update the running ones, and normalise if there is a `y`."""
    old, count, x = _filled(channels, x), _count(x), x.astype(np.float64)
    # Correcting one of the values keeps the mean of equal ones exact.
    mean = x[(0, slice(None), *[0] * (x.ndim - 2))]
    for _ in range(2):
        mean = mean + _total(x - _spread(mean, x)) / count
    unit = count_unit(count)
    squares = _total(((x - _spread(mean, x)) * unit**0.5) ** 2)
    batch = Channels(old.weight, old.bias, mean, squares / (count * unit))
    if y is not None:
        normalize(problem, x, batch, y)
    if channels.mean is not None:
        share = problem.momentum
        channels.mean[...] = (1 - share) * old.mean + share * mean
        unbiased = squares / ((count - 1) * unit)
        channels.variance[...] = (1 - share) * old.variance + share * unbiased
    return np.stack(batch, axis=1)


def backward(
    problem: BatchNorm,
    dy: Array,
    x: Array,
    channels: Channels,
    saved: Array | None,
    gradients: list[Array | None],
) -> None:
    """Training needs what `train` saved. `gradients` are dx, dweight, dbias and dresidual."""
    x_hat, z, scale = _parts(problem, x, channels if saved is None else Channels(*saved.T))
    dz = dy.astype(np.float64)
    if problem.activation.formula != "identity":
        activation(problem.activation, Pass.GRADIENT, Blend(), z, dz, dz)
    dweight, dbias = _total(dz * x_hat), _total(dz)
    means = (_spread(dbias, x) + x_hat * _spread(dweight, x)) / _count(x) if problem.training else 0
    for gradient, values in zip(gradients, (scale * (dz - means), dweight, dbias, dz), strict=True):
        if gradient is not None:
            gradient[...] = values
