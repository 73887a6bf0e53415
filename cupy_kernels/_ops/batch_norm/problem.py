"""Batch norm, and its arrays that hold a number for each channel."""

from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._types import Array

RUNNING = ("running_mean", "running_var")


class BatchNorm(NamedTuple):
    """The numbers are already rounded to the compute type."""

    training: bool
    momentum: float
    eps: float
    activation: Activation


class Channels(NamedTuple):
    """Each is an array of shape (C,), or None.

    Training saves the four as the columns of one (C, 4) array, with the batch's own mean and
    biased variance. Inference may save them as they are.
    """

    weight: Array
    bias: Array
    mean: Array
    variance: Array


def count_unit(count: int) -> float:
    """What each of `count` squares is scaled by: about 1 / count, and a power of 4.

    Their sum then overflows only if the variance does. Neither this nor its root rounds anything.
    """
    return 0.25 ** (((count - 1).bit_length() + 1) // 2)
