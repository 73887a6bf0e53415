import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import random_array, wide
from tests.support.arrays import generators, layouts
from tests.support.compare import eps
from tests.support.peer import assert_agrees_with_torch


def shrunk(z, lambd):
    return np.exp(1j * np.angle(z)) * np.maximum(abs(z) - lambd, 0)


@given(st.sampled_from("FD"), st.sampled_from([0, 0.5, 1.25]), layouts, generators)
def test_the_modulus_shrinks(backend, dtype, lambd, layout, random):
    x, dy = (random_array(random, (5, 8), np.dtype(dtype), layout) for _ in range(2))
    y, pullback = ck.vjp(ck.softshrink, backend.put(x), lambd)
    np.testing.assert_allclose(backend.get(y), shrunk(wide(x), lambd), 0, 32 * eps(x.real.dtype))
    dx = backend.call(pullback, dy)
    for step in 1e-7, 1e-7j:
        slope = (shrunk(wide(x) + step, lambd) - shrunk(wide(x) - step, lambd)) / 2e-7
        np.testing.assert_allclose(
            (dx.conj() * step).real / 1e-7, (dy.conj() * slope).real, 0, 1e-5
        )


def test_special_values(backend):
    x = np.complex64([0, 0.5j, 3e38 + 3e38j, complex(-np.inf, 1), complex(np.nan, 0)])
    y, pullback = ck.vjp(ck.softshrink, backend.put(x))
    np.testing.assert_array_equal(backend.get(y), [0, 0, *x[2:]])
    dx = backend.call(pullback, np.complex64([np.inf, np.nan, 1j, 2, 1]))
    np.testing.assert_allclose(dx, [0, 0, 1j, 2, np.nan], atol=1e-30)


def test_agrees_with_torch(torch, native):
    x = random_array(np.random.default_rng(0), (20,), np.dtype(complex))
    assert_agrees_with_torch(
        native, ck.softshrink, lambda z: z.sgn() * (z.abs() - 0.5).relu(), {"x": x}
    )


def test_other_activations_stay_real():
    with pytest.raises(TypeError, match="not complex128"):
        ck.activation(np.ones(2, complex), "softshrink")
