"""One small call of every public operator, in float64 NumPy arrays."""

import numpy as np

from cupy_kernels._core.functions import FUNCTIONS
from tests.rank.cases import TABLE
from tests.support.calls import RRELU as RANDOM
from tests.support.calls import converted, fresh, public, with_gradients
from tests.support.families import listed

__all__ = ["RANDOM", "TABLE", "converted", "fresh"]

DIFFERENTIABLE = listed("DIFFERENTIABLE")
CALLS = with_gradients(DIFFERENTIABLE) + listed("OTHER_CALLS")
UNBATCHED = listed("UNBATCHED")
# One activation stands for those that take only x.
WITH_OPTIONS = [c for c in CALLS if set(c[1]) - {"x", "dy"} or c[0].startswith("gelu")]


def names(calls):
    return [name for name, _ in calls]


def with_gradient(name, arguments):
    """The names of the arguments that have one."""
    return [
        key for key in FUNCTIONS[public(name)].gradient.route.differentiable if key in arguments
    ]


def assert_results(got, expected, fetch, tolerance=1e-12):
    """Arrays, or tuples of arrays and None."""
    if not isinstance(expected, tuple):
        got, expected = [got], [expected]
    for values, exact in zip(got, expected, strict=True):
        assert (values is None) == (exact is None)
        if exact is not None:
            np.testing.assert_allclose(fetch(values), exact, tolerance, tolerance, strict=True)
