import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import cupy_kernels as ck
from tests.support.arrays import floats, generators, laid_out, layouts, normal, shapes
from tests.support.compare import assert_same, assert_within, compute_type, eps

INF, NAN = np.inf, np.nan


def run_and_check(backend, x, axes, keepdims=False):
    y, pullback = ck.vjp(ck.logsumexp, backend.put(x), axes, keepdims=keepdims)
    wide, unit = x.astype(float), eps(compute_type(x.dtype))
    exact = np.asarray(special.logsumexp(wide, axes, keepdims=True)) if axes else wide
    assert_within(backend.get(y), exact.reshape(y.shape), (16 + abs(exact.reshape(y.shape))) * unit)
    dy = normal(np.random.default_rng(0), y.shape, x.dtype, "fortran")
    gaps = wide - wide.max(axes, keepdims=True)
    logs = gaps - np.log(np.exp(gaps).sum(axes, keepdims=True))
    expected = np.asarray(np.exp(logs) * dy.astype(float).reshape(exact.shape))
    assert_within(
        dx := backend.call(pullback, dy), expected, (16 - 2 * logs) * unit * abs(expected)
    )
    assert_same(backend.call(ck.logsumexp_backward, dy, x, axes, keepdims=keepdims), dx)


@given(shapes, floats, layouts, st.booleans(), generators)
def test_any_axes(backend, shape, dtype, layout, keepdims, random):
    axes = tuple(axis for axis in range(len(shape)) if random.random() < 0.5)
    run_and_check(backend, normal(random, shape, dtype, layout, scale=4, mean=100), axes, keepdims)


@pytest.mark.parametrize(("shape", "axis"), [((2, 70_001), 1), ((30_001, 9), 0)], ids=str)
def test_long_slices(backend, shape, axis):
    run_and_check(backend, normal(np.random.default_rng(0), shape), (axis,))


def test_special_values(backend):
    x = np.float32([[-INF, -INF], [0, -INF], [INF, 0], [INF, NAN], [NAN, 0], [3e38, 3e38]])
    y, pullback = ck.vjp(ck.logsumexp, backend.put(x), 1)
    assert_same(backend.get(y), np.float32([-INF, 0, INF, NAN, NAN, 3e38]))
    dx = backend.call(pullback, np.float32([0, 1, 0, 0, 1, 2]))
    np.testing.assert_allclose(dx, [[0, 0], [1, 0], [0, 0], [0, 0], [NAN, NAN], [1, 1]], 1e-6)
    assert_same(backend.call(ck.logsumexp, x[:, :0], 1), np.full(6, -INF, "f"))


def test_a_half_result_takes_a_loss_scale(backend):
    assert_same(
        backend.call(ck.logsumexp_backward, 65536, np.zeros(4, "e")), np.full(4, 16384, "e")
    )


def test_the_result_keeps_the_layout(backend):
    x = backend.put(laid_out(np.zeros((2, 3, 4, 5)), "channels_last"))
    assert ck.logsumexp(x, 2).strides == (120, 8, 24)
