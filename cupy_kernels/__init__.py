"""Fast, exact neural-network operators, with their gradients, for plain CuPy arrays."""

from cupy_kernels._ops.psa import psa, psa_backward, psa_mask, psa_mask_backward
from cupy_kernels._ops.vjp import vjp

__version__ = "0.1.0"

__all__ = ["psa", "psa_backward", "psa_mask", "psa_mask_backward", "vjp"]
