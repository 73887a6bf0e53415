"""The comparisons must reject what a broken kernel would return."""

import numpy as np
import pytest

from tests.psa.problems import make_case
from tests.support.arrays import FLOATS
from tests.support.compare import assert_accurate_overall, assert_within, eps


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("which", range(3), ids=["y", "dx", "dattention"])
def test_zeros_and_one_wrong_element_are_rejected(dtype, which):
    exact, bound = make_case((2, 8, 6, 7), dtype).exact()[which]
    right = exact.astype(dtype)
    assert_within(right, exact, bound)
    assert_accurate_overall(right, exact)
    with pytest.raises(AssertionError):
        assert_within(np.zeros_like(right), exact, bound)
    with pytest.raises(AssertionError):
        assert_accurate_overall(np.zeros_like(right), exact)
    at = np.abs(exact).argmax()
    for wrong in (exact.flat[at] * (1 + min(0.25, 200 * eps(dtype))), np.nan, np.inf):
        spoilt = right.copy()
        spoilt.flat[at] = wrong
        with pytest.raises(AssertionError, match=r"^1 of"):
            assert_within(spoilt, exact, bound)


@pytest.mark.parametrize(("got", "exact"), [(1, np.nan), (1e38, np.inf), (-np.inf, np.inf)])
def test_nan_and_infinity_must_match_whatever_the_bound(got, exact):
    with pytest.raises(AssertionError):
        assert_within(np.float32([got]), np.float64([exact]), np.inf)
