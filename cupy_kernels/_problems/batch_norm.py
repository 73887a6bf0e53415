"""Batch norm, and its arrays that hold a number for each channel."""

from typing import NamedTuple

from cupy_kernels._problems.elementwise import Activation
from cupy_kernels._types import Array


class BatchNorm(NamedTuple):
    """The numbers are already rounded to the compute type."""

    training: bool
    momentum: float
    eps: float
    activation: Activation


class Channels(NamedTuple):
    """Each is an array of shape (C,), or None.

    Training saves the four as the columns of one (C, 4) array, with the batch's own mean and
    biased variance.
    """

    weight: Array
    bias: Array
    mean: Array
    variance: Array
