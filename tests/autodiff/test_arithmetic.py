"""Elementwise functions and reductions of traced arrays: values, dtypes, layouts and kinks."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import (
    BFLOAT16,
    FLOATS,
    floats,
    generators,
    laid_out,
    layouts,
    normal,
    shapes,
)
from tests.support.compare import assert_same, assert_within, eps, sum_error

INF, NAN = np.inf, np.nan
# Each function with its derivative.
UNARY = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (np.log, lambda x: 1 / x),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "square": (lambda x: x**2, lambda x: 2 * x),
    "cube": (lambda x: x**3, lambda x: 3 * x**2),
    "whole power": (lambda x: x**-3, lambda x: -3 * x**-4),
    "power": (lambda x: x**1.5, lambda x: 1.5 * x**0.5),
    "exponent": (lambda x: 2**x, lambda x: 2**x * np.log(2)),
    "reciprocal": (lambda x: 3 / x, lambda x: -3 / x**2),
}


def through(backend, f, dy, *arrays):
    """The result, and then each gradient."""
    y, pullback = ck.vjp(f, *backend.put_all(*arrays))
    dy = backend.put(dy) if isinstance(dy, np.ndarray) else dy
    return list(map(backend.get, (y, *pullback(dy))))


def summed(backend, f, *arrays):
    gradients = ck.grad(lambda xs: f(*xs).sum())(backend.put_all(*arrays))
    return [backend.get(gradient).astype(float).tolist() for gradient in gradients]


@pytest.mark.parametrize(
    "dtype", [np.float32, BFLOAT16, np.float64], ids=lambda t: np.dtype(t).name
)
@pytest.mark.parametrize("name", UNARY)
def test_real_functions(backend, name, dtype):
    f, slope = UNARY[name]
    x = np.geomspace(1e-6, 30, 999).astype(dtype)
    x = np.concatenate([x, -x]) if name not in ("log", "log1p", "sqrt", "power") else x
    wide, unit = x.astype(float), 2.0**-15 if x.itemsize == 2 else 8 * eps(dtype)
    y, dx = through(backend, f, np.full_like(x, 3), x)
    assert y.dtype == dx.dtype == dtype
    # The fast exponential in these two is as exact as its rounded argument.
    unit *= 1 + abs(wide) / 8 * (name in ("expm1", "tanh"))
    assert_within(y, f(wide), unit * abs(f(wide)))
    assert_within(dx, 3 * slope(wide), unit * abs(3 * slope(wide)))


@pytest.mark.parametrize("name", UNARY)
def test_complex_functions(backend, name):
    f, slope = UNARY[name]
    z = (np.geomspace(1e-5, 8, 40)[:, None] * np.exp(1j * np.arange(-2.9, 3, 0.4))).astype("F")
    y, dz = through(backend, f, np.full_like(z, 1 + 2j), z)
    np.testing.assert_allclose(y, f(z.astype(complex)), 4e-6)
    np.testing.assert_allclose(dz, (1 + 2j) * slope(z.astype(complex)).conj(), 4e-6)


@settings(max_examples=25)
@given(shapes, floats, layouts, layouts, generators)
def test_a_broadcast_product(backend, shape, dtype, layout, other_layout, random):
    small = [size if random.random() < 0.5 else 1 for size in shape][
        random.integers(len(shape) + 1) :
    ]
    x, w = normal(random, shape, dtype, layout), normal(random, small, dtype, other_layout)
    dy = normal(random, shape, dtype, other_layout)
    y, dx, dw = through(backend, operator.mul, dy, x, w)
    x, w, dy = (array.astype(float) for array in (x, w, dy))
    assert_within(y, np.asarray(x * w), 0)
    assert_within(dx, np.asarray(dy * w), 0)
    axes = tuple(a for a, size in enumerate([1] * (len(shape) - w.ndim) + small) if size == 1)
    exact, size = (np.asarray(terms.sum(axes)).reshape(w.shape) for terms in (dy * x, abs(dy * x)))
    assert_within(dw, exact, sum_error(x.size // w.size, dtype) * size)


@settings(max_examples=25)
@given(shapes, floats, layouts, st.sampled_from(["sum", "mean", "var", "max", "min"]), generators)
def test_reductions(backend, shape, dtype, layout, name, random):
    x, axes = (
        normal(random, shape, dtype, layout, mean=30),
        tuple(a for a in range(len(shape)) if random.random() < 0.6),
    )
    wide, count = x.astype(float), int(np.prod([shape[axis] for axis in axes]))
    exact = np.asarray(getattr(np, name)(wide, axes, keepdims=True))
    dy = normal(random, exact.shape, dtype)
    y, dx = through(backend, lambda x: getattr(x, name)(axes, keepdims=True), dy, x)
    error = sum_error(count, dtype)
    # A variance is that of values which are each off by a rounding.
    spread = 30 * (exact**0.5 + error) if name == "var" else 0
    assert_within(y, exact, error * (abs(exact) + spread))
    is_extreme = np.asarray(wide == exact)
    slopes = {
        "sum": lambda: np.ones(shape),
        "mean": lambda: np.ones(shape) / count,
        "var": lambda: 2 * (wide - wide.mean(axes, keepdims=True)) / count,
    }.get(name, lambda: is_extreme / is_extreme.sum(axes, keepdims=True))()
    bound = error * abs(dy.astype(float)) * (abs(slopes) + 60 / count * (name == "var"))
    assert_within(dx, np.asarray(dy.astype(float) * slopes), bound)


def test_bfloat16_keeps_its_dtype_and_adds_in_float32(backend):
    def f(x):
        y = np.float64(0.5) * x * 2 + np.array(0)
        assert y.dtype == BFLOAT16
        return y.sum(0)

    y, dx = through(backend, f, np.ones(2, BFLOAT16), np.ones((100_000, 2), BFLOAT16))
    assert_same(y, np.full(2, 100_000, BFLOAT16))
    assert_same(dx, np.ones((100_000, 2), BFLOAT16))


def test_a_half_array_that_is_used_a_thousand_times(backend):
    x = np.ones(3, BFLOAT16)
    assert summed(backend, lambda x: np.stack([x] * 1000), x) == [[1000] * 3]
    assert summed(backend, lambda x: np.stack([x[:2] for _ in range(1000)]), x) == [[1000, 1000, 0]]


def test_a_loss_scale_beside_float16(backend):
    assert summed(backend, lambda x: x.mean() * 65536, np.zeros(4, "e")) == [[16384] * 4]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [("e", "f", "f"), (BFLOAT16, "e", "f"), ("f", "d", "d"), (BFLOAT16, "F", "F"), ("d", "F", "D")],
)
def test_mixed_dtypes(backend, a, b, expected):
    y, da, db = through(
        backend, operator.mul, np.ones(2, expected), np.full(2, 2, a), np.full(2, 3, b)
    )
    for got, value, dtype in (y, 6, expected), (da, 3, a), (db, 2, b):
        assert_same(got, np.full(2, value, dtype))


@pytest.mark.parametrize(
    "other", [np.array([1, 257]), np.array([False, True]), [1, 257], (1.0, 257.0)], ids=repr
)
def test_integers_and_lists_take_the_dtype(backend, other):
    given = backend.put(other) if isinstance(other, np.ndarray) else other
    y, dx = through(backend, lambda x: given * x - x, np.ones(2, "e"), np.float16([2, 3]))
    assert_same(y, np.float16([2, 3] * (np.float32(other) - 1)))
    assert_same(dx, np.float16(other) - 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_casts(backend, dtype):
    x = np.float32([1.5, -2, 1 + 2**-20])
    y, dx = through(backend, lambda x: x.astype(dtype), np.full(3, 2, dtype), x)
    assert_same(y, x.astype(dtype))
    assert_same(dx, np.full(3, 2, "f"))


def test_channels_last_stays_throughout(device):
    x, bias = device.put_all(
        laid_out(np.ones((2, 8, 3, 4), "e"), "channels_last"), np.ones((8, 1, 1), "e")
    )
    strides = []

    def forward(y):
        strides.append(y.strides)
        return y, lambda dy: (strides.append(dy.strides), dy)[1]

    def f(x, bias):
        y = np.where(x > 0, bias + x, 0).astype("f").astype("e") - x.mean(1, keepdims=True)
        y = np.concatenate([y[:, :3], y[:, 3:]], 1)
        return (ck.custom_vjp(np.copy, forward)(y) * 2).mean()

    assert [ck.grad(f)(x, bias).strides, *strides] == [x.strides] * 3


@pytest.mark.parametrize(
    "op", [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
)
def test_comparisons_give_plain_arrays(backend, op):
    x = np.float16([0, 0.1, 1, NAN])
    _, found = ck.grad(lambda x: (0, (op(x, 0.1), op(0.1, x))), has_aux=True)(backend.put(x))
    assert_same(backend.get(found[0]), op(x, 0.1))
    assert_same(backend.get(found[1]), op(0.1, x))


def test_the_branch_that_where_leaves_out(backend):
    x = np.float32([100, 0, -1])
    assert summed(backend, lambda x: np.where(x < 0, np.exp(x), x), x[:1]) == [[1]]
    assert summed(backend, lambda x: np.where(x > 0, np.sqrt(x) * 20 + 0 / x, 0), x) == [[1, 0, 0]]
    dx, dw = summed(backend, lambda x, w: np.where(x > 0, np.log(x) * w, x), x, np.float32([100]))
    assert (dx, dw) == ([1, 1, 1], [pytest.approx(np.log(100))])


def test_kinks_and_ties(backend):
    x = np.float32([-1, 0, 1, 1])
    assert summed(backend, abs, x) == [[-1, 0, 1, 1]]
    assert summed(backend, lambda x: np.maximum(x, 0), x) == [[0, 0.5, 1, 1]]
    assert summed(backend, lambda x: x.clip(0, 1) * INF, x) == [[0, INF, INF, INF]]
    assert summed(backend, lambda x, top: x.clip(max=top), x, np.float32([0.5])) == [
        [1, 1, 0, 0],
        [2],
    ]
    assert summed(backend, np.max, x) == [[0, 0, 0.5, 0.5]]
    assert summed(backend, lambda x: x[2:].std(), x) == [[0, 0, 0, 0]]
    assert summed(backend, operator.pow, np.float32([0, 0]), np.float32([0, 2])) == [[0, 0], [0, 0]]


def test_special_extremes(backend):
    x = np.float32([[1, NAN, 2], [-INF] * 3, [INF, 0, INF]])
    y, dx = through(backend, lambda x: x.max(1), np.float32([1, 3, 2]), x)
    assert_same(y, np.float32([NAN, -INF, INF]))
    np.testing.assert_allclose(dx, [[0, 1, 0], [1, 1, 1], [1, 0, 1]], 1e-6)


def test_empty_arrays(backend):
    def f(x, w):
        return np.concatenate([(x * w + w).sum(0), x.max(1), np.exp(x).mean(1), x.var(1)])

    assert summed(backend, f, np.ones((0, 2)), np.ones(2)) == [[], [0, 0]]


def test_a_slice_of_a_wider_array_is_written_in_vectors(device, launches):
    x = np.arange(96, dtype="e").reshape(3, 32)
    y, _ = through(device, lambda x: np.concatenate([x, x[:, :8]], 1), np.ones((3, 40), "e"), x)
    assert_same(y, np.concatenate([x, x[:, :8]], 1))
    assert all(name.split(", ")[-4] == "8" for name in launches)


def test_a_large_operand_across_the_result_is_transposed_first(device, launches):
    x = np.random.default_rng(0).random((1024, 1024), "f")
    y, _ = through(device, lambda x: x + x.T, x, x)
    assert_same(y, x + x.T)
    assert launches[0].startswith("copy_matrices")


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((2**17 + 1, 2**15), "e")
    x[-1, -1] = 3
    value, dx = ck.value_and_grad(lambda x: (2 * x).max(1).astype("f").sum())(x)
    assert (value.item(), dx[-1, -2:].tolist(), dx[0, 0].item()) == (6, [0, 2], 2**-14)
