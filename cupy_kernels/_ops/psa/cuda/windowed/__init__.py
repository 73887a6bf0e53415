"""PSA whose work follows the mask's size, for masks that are much smaller than the image."""

from cupy_kernels._ops.psa.cuda.windowed.passes import psa, psa_backward

__all__ = ["psa", "psa_backward"]
