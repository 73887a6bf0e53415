"""Split-K partial sums of a convolution's result, whose spatial axes must merge into one."""

from typing import NamedTuple

from cupy_kernels._blocks import dense
from cupy_kernels._blocks.gemm import split_k
from cupy_kernels._blocks.gemm.epilogue import Epilogue
from cupy_kernels._blocks.gemm.matrices import Matrices
from cupy_kernels._ops.conv.cuda.views import View
from cupy_kernels._runtime import memory


class SliceShape(NamedTuple):
    """See kernels_cu/conv/partials.cuh."""

    size: int
    channels: int

    @classmethod
    def of(cls, workspace: Matrices, weights: View) -> "SliceShape":
        return cls(workspace.array.shape[1], weights.channels)


def reduce(workspace: Matrices | None, epilogue: Epilogue, out: View) -> None:
    split_k.reduce(workspace, out.matrices, epilogue, out.channels)


def fill(epilogue: Epilogue, out: View) -> None:
    """Write the epilogue of 0, the result of a pixel that no tap reaches."""
    if epilogue.is_plain and dense.is_dense(out.array, dense.order_of(out.array)):
        memory.clear(out.array)
    elif out.is_channels_last:
        reduce(None, epilogue, out)
    else:
        # Transposed, so that vector stores run along the pixels.
        split_k.reduce(None, out.matrices.transposed, epilogue.transposed, out.channels)
