"""Batch norm, and its arrays that hold a number for each channel."""

from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._types import Array

RUNNING = ("running_mean", "running_var")


class BatchNorm(NamedTuple):
    """The numbers are already rounded to the compute type. The residual has the shape of x.

    On a GPU, training may save the `codes` of a relu, which the gradient reads in its place.
    """

    training: bool
    momentum: float
    eps: float
    activation: Activation
    residual: Array | None = None
    codes: Array | None = None


class Channels(NamedTuple):
    """Each is an array of shape (C,), or None.

    Training saves the four as the columns of one (C, 4) array, with the batch's own mean and
    biased variance. Inference may save them as they are.
    """

    weight: Array
    bias: Array
    mean: Array
    variance: Array
