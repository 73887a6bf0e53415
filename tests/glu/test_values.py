import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import FLOATS, floats, generators, layouts, normal, shapes
from tests.support.calls import RRELU
from tests.support.cases import F32, F64
from tests.support.compare import assert_within, compute_type, eps
from tests.support.peer import assert_agrees_with_torch


def check(backend, random, shape, axis, dtype, mode, layout="contiguous"):
    """`shape` is the result's."""
    doubled = tuple(2 * n if a == axis % len(shape) else n for a, n in enumerate(shape))
    x, dy = normal(random, doubled, dtype, layout), normal(random, shape, dtype, layout)
    (a, b), upstream = np.split(x.astype(float), 2, axis), dy.astype(float)
    gate, slope = ck.activation(b, mode), ck.activation_backward(np.ones(shape), b, mode)
    unit = 16 * eps(compute_type(dtype)) * (1 + abs(b))
    half = eps(dtype) * (dtype.itemsize == 2)
    y, pullback = ck.vjp(ck.glu, backend.put(x), axis, activation=mode)
    da, db = np.split(backend.call(pullback, dy), 2, axis)
    for got, factor, curve in (
        (backend.get(y), a, gate),
        (da, upstream, gate),
        (db, upstream * a, slope),
    ):
        assert got.dtype == dtype
        assert_within(got, factor * curve, abs(factor) * (unit + half * abs(curve)))


@given(shapes.filter(len), st.integers(0, 3), floats, layouts, st.data(), generators)
def test_any_call(native, shape, axis, dtype, layout, data, random):
    mode = data.draw(st.sampled_from(["sigmoid", "silu", "gelu", "relu", RRELU]))
    check(native, random, shape, axis % len(shape), dtype, mode, layout)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_dtype(backend, dtype):
    check(backend, np.random.default_rng(0), (37, 24), -1, dtype, "silu")


@pytest.mark.parametrize("axis", [0, 1, 3])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "stepped"])
@pytest.mark.parametrize("mode", ["sigmoid", RRELU], ids=str)
def test_each_axis(backend, axis, layout, mode):
    check(backend, np.random.default_rng(0), (3, 3, 5, 7), axis, F32, mode, layout)


def test_empty_arrays(backend):
    check(backend, np.random.default_rng(0), (3, 0), 1, F32, "sigmoid")


def test_a_closed_gate_has_no_gradient_whatever_dy_holds(backend):
    dx = backend.call(ck.glu_backward, np.float32([np.inf]), np.float32([2, -1]), activation="relu")
    assert dx[1] == 0


@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (0, ValueError, r"shape \(3, 4\), but the 3 elements along axis 0 do not make two halves"),
        (2, ValueError, "axis 2 is out of range"),
        ((1,), TypeError, r"axis must be an int, not \(1,\)"),
    ],
)
def test_a_bad_axis(axis, error, message):
    with pytest.raises(error, match=message):
        ck.glu(np.ones((3, 4)), axis)


def test_agrees_with_torch(native, torch):
    x = normal(np.random.default_rng(0), (3, 4, 5), F64)
    assert_agrees_with_torch(
        native, ck.glu, lambda x: torch.nn.functional.glu(x, 1), {"x": x}, axis=1
    )
