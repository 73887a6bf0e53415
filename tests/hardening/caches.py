"""The package's caches."""

import sys

from cupy_kernels._runtime import kernel, replay


def clear_bounded_caches():
    """One without a limit keeps what it holds, and so shows as a leak."""
    replay.forget()
    kernel.forget()
    modules = [module for name, module in sys.modules.items() if name.startswith("cupy_kernels")]
    for value in (value for module in modules for value in vars(module).values()):
        if hasattr(value, "cache_info") and value.cache_info().maxsize is not None:
            value.cache_clear()
