"""`ck.ndimage`, against SciPy."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._ops.conv.scipy_filters import MODES
from tests.conv.oracle import assert_parts_within, random_array, wide
from tests.support.arrays import BFLOAT16, generators, laid_out, layouts, writable_layouts
from tests.support.compare import assert_same, sum_error

names = st.sampled_from(["correlate", "convolve"])
# Of the input and the weights.
FLOAT_PAIRS = [("f4", "f8"), ("f8", "f8"), ("f4", "c8"), ("c8", "f4"), ("c16", "c16")]


@st.composite
def calls(draw):
    """The shapes of the input and the weights, and the options."""
    rank = draw(st.sampled_from([2, 1, 3, 4, 5]))
    most = {1: 70, 2: 24, 3: 8, 4: 5, 5: 4}[rank]
    shape = draw(st.tuples(*[st.integers(1, most)] * rank))
    axes = draw(st.permutations(range(rank)))[: draw(st.integers(1, min(rank, 3)))]
    taps = {axis: draw(st.integers(1, min(most, 11))) for axis in sorted(axes)}
    order = axes if len(axes) < rank else range(rank)
    options = {
        "mode": draw(st.sampled_from(list(MODES))),
        "cval": draw(st.sampled_from([0.0, 2.5])),
        "origin": [draw(st.integers(-(taps[a] // 2), (taps[a] - 1) // 2)) for a in order],
        "axes": None if len(axes) == rank and draw(st.booleans()) else [a - rank for a in axes],
    }
    return shape, tuple(taps.values()), options


def expected(name, x, w, **options):
    """SciPy mirrors wrongly far past the ends of a short axis, so it is given a padded one."""
    axes = sorted(a % x.ndim for a in options.get("axes") or range(x.ndim))
    widths = [(11, 11) if axis in axes else (0, 0) for axis in range(x.ndim)]
    mode, function = MODES[options.get("mode", "reflect")], getattr(scipy.ndimage, name)
    if mode == "constant" or all(x.shape[a] >= n for a, n in zip(axes, w.shape, strict=True)):
        return function(x, w, **options)
    kept = tuple(slice(low, low + size) for (low, _), size in zip(widths, x.shape, strict=True))
    return function(np.pad(x, widths, mode), w, **options)[kept]


def assert_filtered(got, name, x, w, **options):
    allowed = sum_error(2 * w.size, got.real.dtype) * expected(
        name, abs(wide(x)), abs(wide(w)), **options
    )
    assert_parts_within(got, expected(name, wide(x), wide(w), **options), allowed)


@given(names, calls(), st.sampled_from(FLOAT_PAIRS), layouts, generators)
def test_floats(backend, name, call, dtypes, layout, random):
    *shapes, options = call
    x, w = (
        random_array(random, s, np.dtype(d), layout) for s, d in zip(shapes, dtypes, strict=True)
    )
    got = backend.call(getattr(ck.ndimage, name), x, w, **options)
    assert got.dtype == expected(name, x, w, **options).dtype
    assert_filtered(got, name, x, w, **options)


@given(names, calls(), st.sampled_from(["u1", "i2", "i8"]), st.booleans(), generators)
def test_integers_match_exactly(backend, name, call, dtype, is_box, random):
    """A box filter's sums often fall a rounding error short of a whole number."""
    shape, taps, options = call
    x = random.choice([0, 99, 100, 255], shape).astype(dtype)
    w = np.full(taps, 1 / np.prod(taps)) if is_box else random.normal(size=taps).round(1)
    got = backend.call(getattr(ck.ndimage, name), x, w, **options)
    assert_same(got, expected(name, x, w, **options))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "u8"])
def test_other_integers_wrap_around_as_in_scipy(backend, dtype):
    x, w = np.arange(0, 120, 7).astype(dtype), np.array([-3, 1.5, 0.25])
    got, theirs = backend.call(ck.ndimage.correlate, x, w), scipy.ndimage.correlate(x, w)
    assert_same(got, theirs.view("u1") != 0 if dtype == "?" else theirs)


def test_a_long_integer_filter_keeps_scipys_order(backend):
    x = np.random.default_rng(0).integers(99, 102, (40, 50)).astype(np.uint8)
    w = np.full((37, 45), 1 / (37 * 45))
    for image in x, np.full_like(x, 100), np.asfortranarray(x):
        assert_same(backend.call(ck.ndimage.convolve, image, w), scipy.ndimage.convolve(image, w))


@given(names, calls(), st.sampled_from([("f8", "f8"), ("c16", "c16"), ("f8", "c16")]), generators)
def test_gradients_are_adjoints(backend, name, call, dtypes, random):
    *shapes, options = call
    x, w, dx_test, dw_test = (
        random_array(random, s, np.dtype(d)) for s, d in [*zip(shapes, dtypes, strict=True)] * 2
    )
    y, pullback = ck.vjp(getattr(ck.ndimage, name), *backend.put_all(x, w), **options)
    dy = random_array(random, y.shape, y.dtype)
    dx, dw = backend.call(pullback, dy)
    assert (dx.dtype, dw.dtype) == (x.dtype, w.dtype)
    by_x = expected(name, dx_test, w, **options | {"cval": 0})
    by_w = expected(name, x, dw_test, **options)
    for gradient, direction, change in (dx, dx_test, by_x), (dw, dw_test, by_w):
        allowed = 1e-13 * (1 + np.linalg.norm(dy.ravel()) * np.linalg.norm(change.ravel()))
        assert abs(np.vdot(gradient, direction).real - np.vdot(dy, change).real) <= allowed


def test_gradients_of_mixed_dtypes(backend):
    x, w, dy = np.uint8([1, 2, 3]), np.float64([1, 10, 100]), np.float32([1, 0, 0])
    dx, dw = backend.call(ck.ndimage.correlate_backward, dy, x, w, np.float32)
    assert_same(dx, np.float32([11, 100, 0]))
    assert_same(dw, np.float64([1, 1, 2]))


@given(names, calls(), st.sampled_from(FLOAT_PAIRS[:3]), generators)
def test_the_fft(device, name, call, dtypes, random):
    *shapes, options = call
    x, w = (random_array(random, s, np.dtype(d)) for s, d in zip(shapes, dtypes, strict=True))
    y, pullback = ck.vjp(getattr(ck.ndimage, name), *device.put_all(x, w), **options, algo="fft")
    exact, exact_pullback = ck.vjp(getattr(ck.ndimage, name), x, w, **options)
    got = device.get(y), *device.call(pullback, exact)
    for values, theirs in zip(got, (exact, *exact_pullback(exact)), strict=True):
        assert values.dtype == theirs.dtype
        np.testing.assert_allclose(values, theirs, 0, 1e-5 * max(abs(theirs).max(), 1))


@given(writable_layouts, st.sampled_from(["f4", "f8", "i2"]), generators)
def test_output_is_an_array_or_a_dtype(backend, layout, dtype, random):
    x, w = random.integers(200, size=(3, 6, 5)).astype(np.uint8), np.array([1.0, -2.0, 0.5])
    theirs = scipy.ndimage.convolve(x, w, dtype, axes=1)
    out = backend.put(laid_out(np.zeros_like(theirs), layout))
    assert ck.ndimage.convolve(*backend.put_all(x, w), out, axes=1) is out
    assert_same(backend.get(out), theirs)
    for form in dtype, np.dtype(dtype), np.dtype(dtype).type:
        assert_same(backend.call(ck.ndimage.convolve, x, w, form, axes=1), theirs)


def test_output_may_be_the_input(backend):
    x = backend.put(np.float32([1, 2, 3, 4, 5]))
    ck.ndimage.correlate(x, [1, 10], x, "constant")
    assert backend.get(x).tolist() == [10, 21, 32, 43, 54]


def test_an_even_kernels_centre(backend):
    x, w = np.float32([1, 2, 3, 4, 5]), np.float32([1, 10])
    assert backend.call(ck.ndimage.convolve, x, w, mode="constant").tolist() == [12, 23, 34, 45, 50]
    assert backend.call(ck.ndimage.correlate, x, w, mode="constant").tolist() == [
        10,
        21,
        32,
        43,
        54,
    ]


def test_weights_of_0_spread_no_nan(backend):
    x, w = np.ones((5, 6), np.float32), np.float32([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    x[2, 2] = np.nan
    for options in {}, {"mode": "constant", "cval": np.nan}:
        got = backend.call(ck.ndimage.correlate, x, w, **options)
        assert_same(got, scipy.ndimage.correlate(x, w, **options))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_half_types(backend, dtype):
    x, w = random_array(np.random.default_rng(0), (9, 20), dtype), np.full((3, 3), 1 / 9)
    got = backend.call(ck.ndimage.correlate, x, w)
    assert got.dtype == dtype
    assert_filtered(got, "correlate", x, w)


def test_odd_shapes(backend):
    x = np.arange(48.0).reshape(2, 3, 4, 2)
    for a, w in (
        (x, np.ones((1, 3, 3, 1))),
        (x[:0], np.ones((1, 1, 3, 1))),
        (x, np.full([1] * 4, 2.0)),
    ):
        y, pullback = ck.vjp(ck.ndimage.correlate, *backend.put_all(a, w))
        assert_same(backend.get(y), scipy.ndimage.correlate(a, w))
        assert backend.get(pullback(y).dweights).any() == bool(a.size)
    assert backend.call(ck.ndimage.convolve, np.array(3.0), np.array(2.0)) == 6


BAD = [
    ({"mode": "edge"}, ValueError, "mode must be 'reflect' or .*, not 'edge'"),
    (
        {"origin": 1},
        ValueError,
        "origin must be from -1 to 0 for the 2 weights along axis 1, but is 1",
    ),
    ({"origin": (0, 0, 0)}, ValueError, r"origin must have 2 ints, but got \(0, 0, 0\)"),
    ({"origin": 0.5}, TypeError, "origin must be an int or 2 ints"),
    ({"axes": 1}, ValueError, r"weights must have 1 axes, .* but has shape \(3, 2\)"),
    ({"axes": (0, 2)}, ValueError, "axes 2 is out of range"),
    ({"weights": np.ones((0, 2))}, ValueError, "weights must have 2 axes"),
    ({"input": np.ones([2] * 4), "weights": np.ones([2] * 4)}, ValueError, "at most 3 axes"),
    ({"weights": np.array([["a"]])}, TypeError, "weights must be float16"),
    ({"output": np.ones(3)}, ValueError, r"output has shape \(3,\)"),
    ({"output": "floaty"}, TypeError, "output must be an array or a dtype, not 'floaty'"),
    ({"output": object}, TypeError, "output must be of a float, complex or integer type"),
    (
        {"output": float, "weights": [[1j]]},
        TypeError,
        "output is float64, but the result is complex",
    ),
    ({"cval": "0"}, TypeError, "cval must be a real number"),
    ({"cval": 1j, "mode": "constant"}, ValueError, "cval must be real for float64 input"),
    ({"output": "u1", "algo": "fft"}, ValueError, "algo='fft' is not exact"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[b[2] for b in BAD])
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"correlate: {message}"):
        ck.ndimage.correlate(**{"input": np.ones((4, 4)), "weights": np.ones((3, 2))} | changes)
