"""Point-wise spatial attention on the GPU."""

from cupy_kernels._ops.psa.cuda.passes import psa_mask, psa_mask_backward
from cupy_kernels._ops.psa.cuda.paths import psa, psa_backward

__all__ = ["psa", "psa_backward", "psa_mask", "psa_mask_backward"]
