"""The complex functions against mpmath, and at their special values."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import (
    FLOATS,
    dense,
    generators,
    laid_out,
    layouts,
    normal,
    shapes,
    writable_layouts,
)
from tests.support.compare import assert_same, assert_within, compute_type, eps

INF, NAN = np.inf, np.nan
POWERS = [0, 1, 2, -1, 7, -32, 33, 0.5, -0.3, 1.001, 100.5, 1.5 + 0.5j, 3j, -2 - 7j]
CALLS = [("complex_exp", None), ("complex_log", None)]
CALLS += [(name, p) for name in ("complex_pow", "exp_log_pow") for p in POWERS]
both_complex = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def points(dtype):
    """Pairs of every size, near the unit circle, near the axes and near the cuts."""
    random = np.random.default_rng(0)
    reach = {"float16": 4, "float64": 300}.get(np.dtype(dtype).name, 37)
    signs = random.choice([-1, 1], (60, 2))
    wide = signs * 10 ** random.uniform(-reach, reach, (60, 2))
    alike = random.normal(size=(60, 2)) * 10 ** random.uniform(-reach, reach, (60, 1))
    angles = random.uniform(-np.pi, np.pi, 40)
    circle = np.transpose([np.cos(angles), np.sin(angles)]) * random.normal(1, 0.02, (40, 1))
    cuts = [[0.5, turns * np.pi] for turns in (1, -1, 2, 3, -5, 101, 2001, -9999)]
    large = [[89.2, 0.8], [710, 0.8], [-3, 0], [3, 0], [0, 2]]
    return np.concatenate([wide, alike, circle, random.normal(0, 5, (60, 2)), cuts, large]).astype(
        dtype
    )


def derivatives(name, z, p):
    if name == "complex_exp":
        return [mp.exp(mp.mpc(max(-1e4, min(z.real, 1e4)), z.imag))] * 3
    if name == "complex_log":
        return mp.log(z), 1 / z, -1 / z**2
    if name == "exp_log_pow":
        z = mp.mpc(z.real, mp.arg(mp.expj(z.imag)))
    return z**p, p * z ** (p - 1), p * (p - 1) * z ** (p - 2)


@cache
def exact(name, p, dtype):
    """The value and the slope's conjugate at `points`, as pairs, each with its bound.

    The bound takes the size of the wrapped z, so it is strict however large the imaginary part is.
    """
    real = compute_type(dtype).type
    p = None if p is None else mp.mpc(float(real(p.real)), float(real(p.imag)))
    rows = []
    with mp.workprec(120):
        for pair in points(dtype).astype(float):
            z = mp.mpc(*pair)
            f = derivatives(name, z, p)
            size = (
                abs(derivatives(name, z, 1)[0])
                if name == "exp_log_pow"
                else min(abs(z), 1 if name == "complex_exp" else INF)
            )
            bounds = [8 * eps(real) * (abs(f[k]) + size * abs(f[k + 1])) for k in (0, 1)]
            rows.append([[f[0].real, f[0].imag, bounds[0]], [f[1].real, -f[1].imag, bounds[1]]])
    return np.array(rows, float).transpose(1, 0, 2)


@pytest.mark.parametrize(("name", "p"), CALLS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_against_mpmath(backend, name, p, dtype):
    z, args = points(dtype), () if p is None else (p,)
    one = np.broadcast_to(np.array([1, 0], dtype), z.shape)
    value = backend.call(getattr(ck, name), z, *args)
    gradient = backend.call(getattr(ck, f"{name}_backward"), one, z, *args)
    for got, expected in zip((value, gradient), exact(name, p, dtype), strict=True):
        with np.errstate(all="ignore"):
            fits = np.isfinite(expected[:, :2].astype(dtype).astype(float)).all(axis=1)
        assert fits.sum() > 50
        assert_within(got[fits], expected[fits, :2], expected[fits, 2:])
        assert np.isinf(got[~fits].astype(float)).any(axis=1).all()


@pytest.mark.parametrize("p", POWERS[2:])
def test_many_points_against_double_precision(device, p):
    random, p = np.random.default_rng(1), complex(np.complex64(p))
    reach = 30 / max(1, abs(p))
    sizes = 10 ** random.uniform(-reach, reach, 100_000)
    z, dy = (sizes * np.exp(1j * random.uniform(-4, 4, sizes.size))), np.exp(1j * sizes)
    z, dy = z.astype(np.complex64), dy.astype(np.complex64)
    for function, arrays, power in (
        (ck.exp_log_pow, [z], p),
        (ck.exp_log_pow_backward, [dy, z], p - 1),
    ):
        expected = function(*(array.astype(complex) for array in arrays), p)
        fits = (abs(expected) > 1e-30) & (abs(expected) < 1e38)
        error = abs(device.call(function, *arrays, p)[fits] / expected[fits] - 1)
        assert fits.mean() > 0.5
        assert error.max() <= 8 * eps(np.float32) * (1 + abs(power))


@both_complex
@pytest.mark.parametrize(
    ("function", "z", "p", "expected"),
    [
        (ck.exp_log_pow, 45 + 1j, 2, 2024 + 90j),
        (ck.exp_log_pow, 100 + 1j, 2, 9999 + 200j),
        (ck.exp_log_pow, -53 + 1j, 2, 2808 - 106j),
        (ck.exp_log_pow, -3, 2, 9),
        (ck.exp_log_pow, 2.0**100 + 2.0**-100 * 1j, 1, 2.0**100 + 2.0**-100 * 1j),
        (ck.exp_log_pow, 0, 2, 0),
        (ck.exp_log_pow, 0, 0, 1),
        (ck.exp_log_pow, 0, 0.5 - 3j, 0),
        (ck.exp_log_pow, 0, -1, complex(NAN, NAN)),
        (ck.exp_log_pow, 0, -0.5, complex(NAN, NAN)),
        (ck.exp_log_pow, 0, 1j, complex(NAN, NAN)),
        (ck.exp_log_pow, complex(1, INF), 2, complex(NAN, NAN)),
        (ck.exp_log_pow, complex(-4, 0.0), 0.5, 2j),
        (ck.exp_log_pow, complex(-4, -0.0), 0.5, -2j),
        (ck.complex_pow, 2j, -2, -0.25),
        (ck.complex_pow, INF, 2, INF),
        (ck.complex_pow, -INF, 3, -INF),
        (ck.complex_pow, INF, 1.5, INF),
        (ck.complex_pow, -INF, 0.5, complex(0, INF)),
        (ck.complex_pow, complex(INF, 1), -1, 0),
        (ck.complex_pow, complex(1, -INF), -0.5 + 1j, 0),
        (ck.complex_pow, NAN, 0, complex(NAN, NAN)),
        (ck.complex_pow, complex(INF, NAN), -0.5, complex(NAN, NAN)),
        (ck.complex_exp, INF, None, INF),
        (ck.complex_exp, 1e5, None, INF),
        (ck.complex_exp, complex(INF, 2), None, complex(-INF, INF)),
        (ck.complex_exp, complex(-INF, INF), None, 0),
        (ck.complex_exp, complex(NAN, 0), None, complex(NAN, NAN)),
        (ck.complex_log, 1, None, 0),
        (ck.complex_log, 0, None, -INF),
        (ck.complex_log, INF, None, INF),
        (ck.complex_log, complex(-1, -0.0), None, -np.pi * 1j),
    ],
)
def test_exact_values(backend, dtype, function, z, p, expected):
    got = backend.call(function, np.array([z], dtype), *(() if p is None else (p,)))
    expected = np.array([expected], dtype)
    assert_same(got.view(got.real.dtype), expected.view(expected.real.dtype))


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (ck.exp_log_pow, ([1e-8], 0.5), 1e-4),
        (ck.exp_log_pow, ([1 + 4j], 1), 1 - 2.2831853j),
        (ck.complex_log, ([1e20 + 1e20j],), 46.398277 + 0.7853982j),
        (ck.complex_pow_backward, ([1], [1 + 1j], 2), 2 - 2j),
        (ck.complex_pow_backward, ([1j], [0], 1), 1j),
        (ck.complex_pow_backward, ([1], [0], 0), 0),
        (ck.complex_pow_backward, ([1], [0], 1.5), 0),
    ],
)
def test_known_values(backend, function, args, expected):
    args = [np.complex64(arg) if isinstance(arg, list) else arg for arg in args]
    assert backend.call(function, *args)[0] == pytest.approx(expected, rel=5e-7, abs=0)


@both_complex
def test_an_imaginary_part_in_range_is_untouched(backend, dtype):
    z = np.zeros(5, dtype)
    z.real, z.imag = [-0.0, 0, 1, 2, -3], [-0.0, 1e-30, 3.1415925, -3.1415925, -0.0]
    assert backend.call(ck.exp_log_pow, z, 1).tobytes() == z.tobytes()


@given(
    shape=shapes,
    dtype=st.sampled_from(FLOATS[:3]),
    chosen=st.tuples(layouts, layouts, writable_layouts),
    random=generators,
)
def test_pairs_in_any_view(backend, shape, dtype, chosen, random):
    dy, z, old = (normal(random, (*shape, 2), dtype, layout) for layout in chosen)
    expected = backend.call(ck.exp_log_pow_backward, dense(dy), dense(z), 1.5)
    got = backend.call(ck.exp_log_pow_backward, dy, z, 1.5, out=backend.put(old))
    assert_same(got, expected)


@given(shape=shapes, layout=writable_layouts, random=generators, in_place=st.booleans())
def test_complex_arrays_give_the_bits_of_pairs(backend, shape, layout, random, in_place):
    pairs = normal(random, (*shape, 2))
    z = backend.put(laid_out(pairs.view(np.complex64)[..., 0], layout))
    got = backend.get(ck.complex_pow(z, 1j, out=z if in_place else None))
    assert_same(dense(got)[..., None].view(np.float32), backend.call(ck.complex_pow, pairs, 1j))


def test_the_gradient_of_pairs_is_the_real_one(backend):
    z, dy, direction = np.random.default_rng(0).normal(0, 3, (3, 20, 2))
    ahead, behind = (
        backend.call(ck.exp_log_pow, z + s * direction, 1.5 + 0.5j) for s in (1e-6, -1e-6)
    )
    gradient = backend.call(ck.exp_log_pow_backward, dy, z, 1.5 + 0.5j)
    assert np.vdot(gradient, direction) == pytest.approx(
        np.vdot(dy, ahead - behind) / 2e-6, rel=1e-7
    )


def test_a_scalar_result_takes_a_number(backend):
    y, pullback = ck.vjp(ck.complex_pow, backend.put(np.array(1 + 1j, np.complex64)), np.int8(2))
    assert (backend.get(y), backend.get(pullback(1j))) == (2j, 2 + 2j)
