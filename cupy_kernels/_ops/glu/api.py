"""Gated linear units (Dauphin et al., 2017; Shazeer, 2020)."""

from collections.abc import Mapping
from typing import SupportsIndex

from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._core import activations, checks
from cupy_kernels._core.activations import Fused
from cupy_kernels._core.call import Call
from cupy_kernels._core.chunks import Axes, except_along
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Arguments, Operator
from cupy_kernels._core.scalars import ScalarChecks
from cupy_kernels._ops.glu import cuda, reference
from cupy_kernels._types import Array


class _Glu(Operator):
    scalars = ("activation",)
    backends = reference, cuda

    def __init__(self, call: Call, axis: object) -> None:
        shape = call["x"].shape
        self.axis = checks.axis(call.function, axis, len(shape))
        if shape[self.axis] % 2:
            raise ValueError(
                f"{call.function}: x has shape {shape}, "
                f"but the {shape[self.axis]} elements along axis {axis} do not make two halves"
            )
        self.call, self.gate = call, Activation(*call.scalars)
        self.shapes = {"y": tuple(n // 2 if a == self.axis else n for a, n in enumerate(shape))}

    @classmethod
    def check_scalars(cls, check: ScalarChecks, arguments: Arguments) -> Activation:
        return activations.fused(check, arguments["activation"])

    def forward(self, y: Array) -> None:
        if y.size:
            self.backend.glu(self.gate, self.axis, self.call["x"], None, y)

    def backward(self, dy: Array, dx: Array) -> None:
        if dx.size:
            self.backend.glu(self.gate, self.axis, self.call["x"], dy, dx)

    def chunk_axes(self) -> Mapping[str, Axes]:
        return dict.fromkeys(["x", "y"], except_along([self.axis], self.call["x"].ndim))


@runs(_Glu)
def glu(
    x: Array, axis: SupportsIndex = -1, *, activation: Fused = "sigmoid", out: Array | None = None
) -> Array:
    """The first half of `x` along an axis, times the activation of its second half.

    Parameters
    ----------
    x : array
        Its length along `axis` is even. The result's is half of that.
    axis : int
    activation : str or (str, dict)
        Any mode of `activation`. "silu" gives SwiGLU, "gelu" GEGLU, and None a plain product.
    out : array, optional
        Where to write the result.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.glu([4, 6, 0, 0])
    array([2., 3.])
    """
    return run(glu, locals())


@gradient_of(glu)
def glu_backward(
    dy: Array,
    x: Array,
    axis: SupportsIndex = -1,
    *,
    activation: Fused = "sigmoid",
    out: Array | None = None,
) -> Array:
    """The gradient of `glu`, for both halves of `x`.

    Examples
    --------
    >>> import cupy_kernels as ck
    >>> ck.glu_backward([1], [4, 0])
    array([0.5, 1. ])
    """
    return run(glu_backward, locals())
