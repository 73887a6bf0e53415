"""Inputs that are easy to get wrong, with their right values."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.psa import oracle
from tests.psa.problems import MODES, make_case, run
from tests.support.arrays import BFLOAT16, FLOATS
from tests.support.compare import assert_accurate_overall, assert_same, eps, relative_error

pytestmark = pytest.mark.usefixtures("each_path")

both_modes = pytest.mark.parametrize("mode", MODES)
half_types = pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=["float16", "bfloat16"])


def weights_of(backend, attention, *args, **options):
    """P[source, target] of one image, read off with one channel for each pixel."""
    _, _, height, width = attention.shape
    x = np.eye(height * width, dtype=attention.dtype).reshape(1, -1, height, width)
    return backend.call(ck.psa, x, attention, *args, **options).reshape(height * width, -1)


def test_pixels_outside_the_window_have_logit_zero(backend):
    weights = weights_of(backend, np.full((1, 9, 1, 5), np.log(2), np.float32), 3)
    np.testing.assert_allclose(weights[:, 0], np.array([2, 2, 1, 1, 1]) / 7, rtol=1e-6)


@both_modes
def test_very_negative_logits(backend, mode):
    full = weights_of(backend, np.full((1, 9, 1, 5), -200, np.float32), mode=mode)
    np.testing.assert_allclose(full, 1 / 5, rtol=1e-6)
    small = weights_of(backend, np.full((1, 3, 1, 5), -200, np.float32), (1, 3), mode=mode)
    np.testing.assert_allclose(small[:, 0], np.array([0, 0, 1, 1, 1]) / 3, rtol=1e-6)


@half_types
def test_padding_has_no_weight(backend, dtype):
    x, attention = np.ones((1, 2, 1, 5), dtype), np.full((1, 9, 1, 5), -200, dtype)
    np.testing.assert_allclose(backend.call(ck.psa, x, attention).astype(float), 1, atol=eps(dtype))


def test_a_huge_value_with_no_weight_is_ignored(backend):
    x, attention = np.ones((1, 1, 1, 8), np.float32), np.zeros((1, 3, 1, 8), np.float32)
    x[0, 0, 0, 1], attention[0, 2, 0, 0] = 1e8, -100
    assert backend.call(ck.psa, x, attention, (1, 3))[0, 0, 0, 0] == pytest.approx(1, rel=1e-6)


def test_float16_sum_does_not_overflow(backend):
    x, attention = np.full((1, 1, 64, 128), 8, np.float16), np.zeros((1, 1, 64, 128), np.float16)
    assert_same(backend.call(ck.psa, x, attention, 1), x)


@half_types
def test_equal_weights_do_not_all_round_the_same_way(backend, dtype):
    x, attention = np.full((1, 1, 15, 23), 1.9, dtype), np.zeros((1, 1, 15, 23), dtype)
    assert_same(backend.call(ck.psa, x, attention, 1), x)


@half_types
def test_a_large_mean_costs_no_more_than_in_separate_operators(backend, dtype):
    case = make_case((1, 64, 8, 8), dtype)
    case.x = (case.x.astype(float) + 4).astype(dtype)
    case.dy = (case.dy.astype(float) + 4).astype(dtype)
    x, dy = (array.astype(float).reshape(1, 64, 64) for array in (case.x, case.dy))
    exponentials = np.exp(oracle.expand(case.attention))
    weights = exponentials / exponentials.sum(axis=1, keepdims=True)
    # A chain of separate operators stores the weights and their gradient in the half type.
    weights, gradient = (a.astype(dtype).astype(float) for a in (weights, x.swapaxes(1, 2) @ dy))
    gradient -= (weights * gradient).sum(axis=1, keepdims=True)
    chained = oracle.fold(weights * gradient, case.attention.shape)
    exact, _ = case.exact()[2]
    assert relative_error(run(backend, case)[2], exact) <= 2 * relative_error(chained, exact)


@pytest.mark.parametrize(("factor", "size"), [(1e6, 3e3), (1e-6, 1e-4)])
def test_float16_takes_any_normalization_factor(backend, factor, size):
    case = make_case((1, 4, 6, 6), np.float16, softmax=False, normalization_factor=factor)
    case.x = (case.x.astype(float) * size).astype(np.float16)
    y = backend.call(ck.psa, case.x, case.attention, **case.options)
    assert_accurate_overall(y, case.exact()[0][0])


@both_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_cells_that_point_off_the_image_are_never_read(backend, mode, dtype):
    case = make_case((1, 3, 5, 7), dtype, mask_size=(12, 9), mode=mode)
    clean = run(backend, case)
    unused = oracle.fold(np.ones((1, 35, 35)), case.attention.shape, **case.window) == 0
    case.attention[unused] = np.nan
    for got, expected in zip(run(backend, case), clean, strict=True):
        assert_same(got, expected)
    assert not clean[2][unused].any()


@both_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("logit", [np.nan, np.inf, -np.inf])
def test_logits_that_are_not_finite(backend, mode, dtype, logit):
    case = make_case((2, 3, 5, 7), dtype, mask_size=3, mode=mode)
    case.attention[0, 5, 2, 3] = logit
    results = run(backend, case)
    assert np.isnan(results[0]).sum() == (0 if logit < 0 else 3)
    case.check(*results)


def test_a_target_with_only_minus_infinity_is_nan(backend):
    case = make_case((1, 2, 3, 3))
    case.attention[0, :, 1, 1] = -np.inf
    y = backend.call(ck.psa, case.x, case.attention)
    assert np.isnan(y[0, :, 1, 1]).all()
    case.check(y)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_features_that_are_not_finite_stay_in_their_channel(backend, dtype, value):
    case = make_case((1, 3, 3, 7), dtype, mask_size=3)
    case.x[0, 1, 2, 2] = case.dy[0, 2, 0, 0] = value
    y, dx, _ = run(backend, case)
    case.check(y, dx)


@both_modes
@pytest.mark.parametrize("huge", [1e8, 1e30])
def test_a_huge_value_spoils_no_sum_of_other_pixels(backend, mode, huge):
    case = make_case((1, 2, 9, 10), mask_size=3, mode=mode)
    case.x[0, 0, 4, 5] = case.dy[0, 1, 4, 5] = huge
    # Nothing near that pixel takes from it or gives to it, so their results stay small.
    case.attention[0, :, 3:6, 4:7] = -100
    y, dx, _ = run(backend, case)
    assert max(abs(y[0, 0, 3:6, 4:7]).max(), abs(dx[0, 1, 3:6, 4:7]).max()) < 10
    case.check(y, dx)


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e38), (np.float64, 1e308)])
def test_a_sum_that_overflows_where_the_mean_does_not(backend, dtype, huge):
    case = make_case((1, 1, 9, 10), dtype, mask_size=3)
    case.x[...] = huge
    y = backend.call(ck.psa, case.x, case.attention, 3)
    np.testing.assert_allclose(y, huge, 16 * eps(dtype))


@both_modes
@pytest.mark.parametrize("softmax", [True, False])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_features_that_are_not_finite_reach_every_pixel(backend, mode, softmax, value):
    case = make_case((2, 3, 7, 8), mask_size=3, mode=mode, softmax=softmax)
    case.x[1, 0, 3, 3] = case.dy[0, 2, 6, 0] = value
    y, dx, _ = run(backend, case)
    assert (~np.isfinite(y)).sum() == (~np.isfinite(dx)).sum() == 7 * 8
    case.check(y, dx)
