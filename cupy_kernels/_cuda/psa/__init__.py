"""Point-wise spatial attention on the GPU."""

from cupy_kernels._cuda.psa.passes import psa, psa_backward, psa_mask, psa_mask_backward

__all__ = ["psa", "psa_backward", "psa_mask", "psa_mask_backward"]
