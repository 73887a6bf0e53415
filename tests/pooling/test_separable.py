"""Large windows, which the GPU pools one axis at a time, and means of complex data."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.conv.oracle import random_array, wide
from tests.support.compare import assert_same, assert_within, sum_error

LAYOUTS = ["contiguous", "channels_last"]
WINDOWS = {
    "2-D": ((1, 4, 14, 16), {"window": (9, 11), "stride": 1, "padding": [(4, 4), (7, 2)]}, 2),
    "strided": ((1, 4, 30, 28), {"window": 19, "stride": 2, "padding": 9, "ceil_mode": True}, 2),
    "3-D": ((1, 4, 7, 8, 8), {"window": 5, "stride": 1, "padding": 2}, 3),
}
windows = pytest.mark.parametrize(("shape", "options", "passes"), WINDOWS.values(), ids=WINDOWS)


@windows
@pytest.mark.parametrize(("dtype", "layout"), [("f4", LAYOUTS[0]), ("f2", LAYOUTS[1])])
def test_the_first_maximum_still_wins(device, launches, shape, options, passes, dtype, layout):
    random = np.random.default_rng(0)
    x = random_array(random, shape, np.dtype(dtype), layout)
    x[...] = x.round()
    x[0, 0].flat[[5, 40]] = np.nan
    y, pullback = ck.vjp(ck.max_pool, device.put(x), **options)
    assert sum(name.startswith("pool") for name in launches) == passes
    assert_same(device.get(y), ck.max_pool(x, **options))
    dy = random.integers(-9, 99, y.shape).astype(dtype)
    expected = ck.max_pool_backward(dy, x, **options)
    assert_same(device.call(pullback, dy), expected)
    assert_same(device.call(ck.max_pool_backward, dy, x, **options), expected)


@windows
@pytest.mark.parametrize(("dtype", "counts_padding"), [("f4", False), ("f2", True)])
def test_a_mean_is_rounded_once(device, launches, shape, options, passes, dtype, counts_padding):
    random, options = np.random.default_rng(0), options | {"count_include_pad": counts_padding}
    x = random_array(random, shape, np.dtype(dtype))
    y, pullback = ck.vjp(ck.avg_pool, device.put(x), **options)
    dy = random_array(random, y.shape, x.dtype)
    dx, error = device.call(pullback, dy), sum_error(100, x.dtype)
    assert sum(name.startswith("pool") for name in launches) == 2 * passes
    exact, total = (ck.avg_pool(values, **options) for values in (wide(x), abs(wide(x))))
    assert_within(device.get(y), exact, error * total)
    exact, total = (ck.avg_pool_backward(v, wide(x), **options) for v in (wide(dy), abs(wide(dy))))
    assert_within(dx, exact, error * total)


@pytest.mark.parametrize("layout", [*LAYOUTS, "reversed"])
@pytest.mark.parametrize(
    ("function", "size"), [(ck.avg_pool, 2), (ck.adaptive_avg_pool, 1), (ck.adaptive_avg_pool, 4)]
)
def test_complex_means(backend, function, size, layout):
    x = random_array(np.random.default_rng(0), (2, 3, 6, 7), np.dtype("c8"), layout)
    y, pullback = ck.vjp(function, backend.put(x), size)
    dx, y = backend.get(pullback(y)), backend.get(y)
    assert y.dtype == dx.dtype == x.dtype
    for part in np.real, np.imag:
        exact, exact_pullback = ck.vjp(function, wide(part(x)), size)
        np.testing.assert_allclose(part(y), exact, atol=1e-6)
        np.testing.assert_allclose(part(dx), exact_pullback(exact), atol=1e-6)


def test_complex_numbers_have_no_maximum():
    with pytest.raises(TypeError, match=r"max_pool: x must be .*, not complex128"):
        ck.max_pool(np.ones((1, 1, 2), complex), 2)
