"""The host's side of kernels_cu/common/pass.cuh."""

from enum import IntEnum


class Pass(IntEnum):
    """What is computed. The last is a gradient that is given `y` in the place of `x`."""

    VALUE = 0
    GRADIENT = 1
    GRADIENT_AT_OUTPUT = 2
