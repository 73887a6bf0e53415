"""What a traced array can do. Importing these modules fills `_core.traced.RULES`."""

from cupy_kernels._autodiff.rules import (
    elementwise,
    fft,
    indexing,
    operators,
    queries,
    reductions,
    shapes,
)

__all__ = ["elementwise", "fft", "indexing", "operators", "queries", "reductions", "shapes"]
