"""The host's side of kernels_cu/conv/partials.cuh."""

from typing import NamedTuple

from cupy_kernels._ops.conv.cuda.views import View


class PartShape(NamedTuple):
    size: int
    channels: int

    @classmethod
    def of(cls, partials: View, weights: View) -> "PartShape":
        return cls(partials.array.shape[1], weights.channels)
