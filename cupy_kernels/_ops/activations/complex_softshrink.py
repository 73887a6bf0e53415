"""The operator of `softshrink`, which shrinks the modulus of complex data."""

import numpy as np

from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._blocks.pairs import as_pairs
from cupy_kernels._ops.activations.operators import named
from cupy_kernels._types import Array, compute_dtype


def _in_numpy(lambd: float, x: Array, dy: Array | None, out: Array) -> None:
    z = x.astype(np.complex128)
    # Halved, so that it cannot overflow.
    modulus = np.hypot(z.real / 2, z.imag / 2)
    share = lambd / 2 / modulus
    result = z * (1 - share)
    if dy is not None:
        # Along z the slope is 1, and across it 1 - share.
        unit = z / 2 / modulus
        result = dy - 1j * unit * share * (unit.conj() * dy).imag
    result = np.where(np.isinf(modulus), z if dy is None else dy, result)
    out[...] = np.where(np.isnan(z), complex(np.nan, np.nan), np.where(share < 1, result, 0))


def _on_gpu(lambd: float, x: Array, dy: Array | None, out: Array) -> None:
    template = ("T", compute_dtype(x.dtype)), ("kGradient", dy is not None)
    file = "activations/complex_softshrink.cu"
    operands = as_pairs(out), as_pairs(x), None if dy is None else as_pairs(dy)
    ElementwiseKernel(file, "complex_softshrink", template, parts=2).run(operands, lambd=lambd)


class Softshrink(named("softshrink")):  # type: ignore[misc]
    takes_complex = True

    def _shrink(self, dy: Array | None, out: Array) -> None:
        shrink = _in_numpy if self.call.device is None else _on_gpu
        shrink(self.activation.first, self.call["x"], dy, out)

    def forward(self, y: Array) -> None:
        self._shrink(None, y) if y.dtype.kind == "c" else super().forward(y)

    def backward(self, dy: Array, dx: Array) -> None:
        self._shrink(dy, dx) if dx.dtype.kind == "c" else super().backward(dy, dx)
