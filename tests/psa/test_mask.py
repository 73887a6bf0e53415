"""`psa_mask` and its gradient only move values, so they are exact."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.psa import oracle
from tests.psa.problems import MODES, image_sizes, make_case, mask_sizes
from tests.support.arrays import floats, generators, layouts, normal, writable_layouts
from tests.support.compare import assert_same


@st.composite
def mask_cases(draw):
    height, width = draw(image_sizes)
    window = {"mask_size": draw(mask_sizes(height, width)), "mode": draw(st.sampled_from(MODES))}
    shape = draw(st.integers(1, 2)), height * width, height, width
    chosen = draw(layouts), "contiguous", draw(layouts)
    return make_case(shape, draw(floats), chosen, draw(generators), **window)


def expected(case):
    matrix = oracle.expand(case.attention, **case.window).reshape(case.dy.shape)
    gradient = case.dy.astype(float).reshape(*case.dy.shape[:2], -1)
    dattention = oracle.fold(gradient, case.attention.shape, **case.window)
    return matrix.astype(case.dy.dtype), dattention.astype(case.dy.dtype)


@given(case=mask_cases())
def test_any_shape_and_strides(backend, case):
    matrix, dattention = expected(case)
    assert_same(backend.call(ck.psa_mask, case.attention, **case.options), matrix)
    got = backend.call(ck.psa_mask_backward, case.dy, case.attention, **case.options)
    assert_same(got, dattention)


@given(case=mask_cases(), layout=writable_layouts, random=generators)
def test_any_out_through_vjp(backend, case, layout, random):
    matrix, dattention = expected(case)
    out, dout = (backend.put(normal(random, a.shape, a.dtype, layout)) for a in expected(case))
    y, pullback = ck.vjp(ck.psa_mask, backend.put(case.attention), **case.options, out=out)
    assert y is out
    assert pullback(backend.put(case.dy), out=dout) is dout
    assert_same(backend.get(out), matrix)
    assert_same(backend.get(dout), dattention)


@pytest.mark.parametrize("mode", MODES)
def test_mmcv_fixture(backend, vectors, mode):
    fixture = np.load(vectors / "mmcv_psa_mask.npz")
    got = backend.call(ck.psa_mask, fixture["input"], tuple(fixture["mask_size"]), mode=mode)
    assert_same(got, fixture[mode].reshape(got.shape))


@pytest.mark.parametrize(
    ("mode", "matrix"), [("collect", [[2, 4], [3, 5]]), ("distribute", [[2, 3], [4, 5]])]
)
def test_orientation(backend, mode, matrix):
    attention = np.float32([[1, 4], [2, 5], [3, 6]]).reshape(1, 3, 1, 2)
    assert backend.call(ck.psa_mask, attention, (1, 3), mode=mode).reshape(2, 2).tolist() == matrix


@pytest.mark.parametrize("shape", [(0, 9, 2, 3), (2, 9, 0, 3)])
def test_empty_arrays(backend, shape):
    attention = np.zeros(shape, np.float32)
    matrix = backend.call(ck.psa_mask, attention, 3)
    assert matrix.shape == (shape[0], shape[2] * shape[3], *shape[2:])
    assert backend.call(ck.psa_mask_backward, matrix, attention, 3).shape == shape
