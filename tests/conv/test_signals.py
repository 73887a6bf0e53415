"""Boundary modes, cropping, real beside complex, and the FFT."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import (
    Axis,
    Layer,
    assert_product,
    check,
    check_transpose,
    layers,
    random_array,
    results,
    square,
    wide,
)
from tests.pad.oracle import MODES
from tests.support.arrays import FLOATS, generators, laid_out, layouts, writable_layouts
from tests.support.compare import assert_same, eps
from tests.support.peer import assert_agrees_with_torch

F32, F64, F16, _ = FLOATS
C64 = np.dtype(np.complex64)
orders = st.sampled_from(["contiguous", "channels_last"])


@st.composite
def extended_layers(draw, channels=(1, 1, 2, 9)):
    layer, mode = draw(layers(channels, groups=(1, 2))), draw(st.sampled_from(MODES))
    widths = st.sampled_from([0, 1, 2, 11, -1, -3])
    axes = tuple(a._replace(low=draw(widths), high=draw(widths), mode=mode) for a in layer.axes)
    assume(all(axis.room >= 0 for axis in axes))
    return layer._replace(axes=axes)


@given(extended_layers(), st.sampled_from([F32, F16, C64]), orders, generators)
def test_any_boundary(backend, layer, dtype, order, random):
    x, w, dy = layer.arrays(random, dtype, [order] * 3)
    _, dx, dw = check(backend, layer, x, w, dy, random_array(random, w.shape[:1], dtype))
    assert_same_parts(backend.call(ck.conv_backward_input, dy, w, x.shape, **layer.options), dx)
    alone = backend.call(ck.conv_backward_weight, dy, x, w.shape, **layer.options)
    assert_product(alone, layer.weights, wide(x).conj(), dy)
    assert alone.shape == dw.shape


def assert_same_parts(got, expected):
    tolerance = 64 * eps(got.real.dtype) * abs(wide(expected)).max()
    np.testing.assert_allclose(wide(got), wide(expected), 0, tolerance)


def test_a_filter_reads_its_boundary_without_a_copy(device, launches):
    x, w = np.ones((1, 2, 9, 9), F32), np.ones((2, 1, 3, 3), F32)
    y = device.call(ck.conv, x, w, groups=2, padding=1, padding_mode="reflect")
    assert (y == 9).all()
    assert [name.split("<")[0] for name in launches] == ["conv_fir"]


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_modes_agree_with_torch(torch, native, mode):
    functional, random = torch.nn.functional, np.random.default_rng(0)
    arrays = {"x": random.normal(size=(2, 3, 6, 7)), "w": random.normal(size=(4, 3, 3, 2))}
    arrays["bias"] = random.normal(size=4)

    def theirs(x, w, bias):
        padded = functional.pad(x, (1, 1, 2, 2), mode.replace("zeros", "constant"))
        return functional.conv2d(padded, w, bias)

    assert_agrees_with_torch(native, ck.conv, theirs, arrays, padding=(2, 1), padding_mode=mode)


def test_known_values(backend):
    x, w = np.float32([[[1, 2, 3, 4]]]), np.float32([[[1, 10]]])
    full = backend.call(ck.conv, x, w, padding="full", flip=True)
    assert_same(full[0, 0], np.convolve(x[0, 0], w[0, 0]))
    assert backend.call(ck.conv, x, w, padding="full", dilation=2).tolist() == [
        [[10, 20, 31, 42, 3, 4]]
    ]
    assert backend.call(ck.conv, x, w, padding=-1).tolist() == [[[32]]]
    images = np.ones((1, 1, 5, 4)), np.ones((1, 1, 3, 3))
    y = backend.call(ck.conv, *images, padding=(0, 1), padding_mode="circular")
    assert_same(y, np.full((1, 1, 3, 4), 9.0))


KINDS = {"few": Layer(square(5, 3), 1, 2, 2), "many": Layer(square(4, 3, 2), 5, 4)}


@pytest.mark.parametrize("algo", ["auto", "fft"])
@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize("layer", KINDS.values(), ids=KINDS)
def test_real_beside_complex(backend, layer, transposes, algo):
    random = np.random.default_rng(0)
    function = ck.conv_transpose if transposes else ck.conv
    options = layer.transposed_options if transposes else layer.options
    x_shape, w_shape, y_shape = layer.shapes[:: -1 if transposes else 1]
    for dtypes in [(F32, C64, F32), (C64, F32, C64), (F32, F32, C64)]:
        shapes = x_shape, w_shape, y_shape[1:2]
        arrays = [random_array(random, *pair) for pair in zip(shapes, dtypes, strict=True)]
        dy = random_array(random, y_shape, C64)
        got = results(backend, function, *arrays, dy, **options, algo=algo)
        y, pullback = ck.vjp(function, *(a.astype(complex) for a in arrays), **options)
        assert [array.dtype for array in got] == [C64, *dtypes]
        for values, exact in zip(got, (y, *pullback(dy.astype(complex))), strict=True):
            assert_same_parts(values, exact if values.dtype == C64 else exact.real)


def test_single_gradients_of_real_beside_complex(backend):
    x, w = np.float32([[[1, 2, 3]]]), np.complex64([[[1j, 2]]])
    dx = backend.call(ck.conv_backward_input, x[..., 1:], w, x.shape)
    assert (dx.dtype, dx.tolist()) == (C64, [[[-2j, 4 - 3j, 6]]])
    assert backend.call(ck.conv_backward_weight, w, x, w.shape).tolist() == [[[4 + 1j, 6 + 2j]]]
    assert backend.call(ck.conv, x, w.tolist()).dtype == C64


def test_complex_data_with_few_channels_is_not_copied(device, launches):
    x, w, _ = KINDS["few"].arrays(np.random.default_rng(0), C64)
    device.call(ck.conv, x, w, groups=2)
    assert len(launches) == 1


def assert_near_largest(got, exact, dtype):
    """The FFT's error is relative to the largest result."""
    real = np.empty(0, dtype).real.dtype
    allowed = max(eps(real), 32 * eps(np.promote_types(real, F32) if real.kind == "f" else F32))
    np.testing.assert_allclose(wide(got), exact, 0, allowed * max(abs(exact).max(), 1))


@given(extended_layers((1, 2, 3)), st.sampled_from([F32, F16, F64, C64]), layouts, generators)
def test_the_fft(device, layer, dtype, layout, random):
    x, w, dy = layer.arrays(random, dtype, [layout] * 3)
    bias = random_array(random, w.shape[:1], dtype)
    got = results(device, ck.conv, x, w, bias, dy, **layer.options, algo="fft")
    exact = ck.vjp(ck.conv, wide(x), wide(w), wide(bias), **layer.options)
    for values, expected in zip(got, (exact[0], *exact[1](wide(dy))), strict=True):
        assert values.dtype == dtype
        assert_near_largest(values, expected, dtype)


@given(layers((1, 2, 3), (1, 2)), st.sampled_from([F32, C64]), writable_layouts, generators)
def test_the_fft_of_a_transpose(device, layer, dtype, layout, random):
    x, w, dy = layer.arrays(random, dtype)
    options = layer.transposed_options | {"activation": None if dtype == C64 else "gelu"}
    out = device.put(laid_out(x, layout))
    y, pullback = ck.vjp(ck.conv_transpose, *device.put_all(dy, w), **options, algo="fft", out=out)
    exact = ck.vjp(ck.conv_transpose, wide(dy), wide(w), **options)
    assert_near_largest(device.get(y), exact[0], dtype)
    for values, expected in zip(device.call(pullback, x)[:2], exact[1](wide(x)), strict=False):
        assert_near_largest(values, expected, dtype)


LONG_SIGNALS = {
    "plain": (Layer((Axis(17000, 33),), 2, 3), F32, None),
    "strided": (Layer((Axis(18001, 9, 3, 5, 20, 7, mode="reflect"),), 1, 2, 2), C64, None),
    "rows": (Layer((Axis(3, 2), Axis(16500, 4, low=-1, high=2)), 1, 2), F16, "gelu"),
}


@pytest.mark.parametrize(("layer", "dtype", "activation"), LONG_SIGNALS.values(), ids=LONG_SIGNALS)
def test_the_fft_cuts_a_long_signal_into_blocks(device, layer, dtype, activation):
    random, options = np.random.default_rng(0), layer.options | {"activation": activation}
    x, w, _ = layer.arrays(random, dtype)
    bias = random_array(random, w.shape[:1], dtype)
    for scale in 1, 2:
        exact = ck.conv(scale * wide(x), wide(w), wide(bias), **options)
        y = device.call(ck.conv, scale * x, w, bias, **options, algo="fft")
        assert_near_largest(y, exact, dtype)
    x[..., 0] = np.nan
    assert np.isfinite(device.call(ck.conv, x, w, **options, algo="fft")[..., -1]).all()


def test_the_fft_is_used_only_when_asked_for_and_is_replayed(device, launches):
    layer = Layer((Axis(600, 500),), 1, 1)
    x, w, dy = layer.arrays(np.random.default_rng(0), F32)
    check(device, layer, x, w, dy)
    check_transpose(device, layer, x, w, dy)
    assert not any("spectrum" in name for name in launches)
    device.call(ck.conv, x, w, algo="fft")
    assert launches[-1].startswith("spectrum_product")
    launches.clear()
    y = device.call(ck.conv, 2 * x, w, algo="fft")
    assert len(launches) == 1
    assert_near_largest(y, layer.forward(2 * wide(x), wide(w)), F32)


def test_the_fft_in_a_graph(gpu):
    cupy = gpu.cupy
    x, w = cupy.zeros((1, 1, 1013, 37), F32), cupy.ones((1, 1, 5, 3), F32)
    graph = ck.capture(ck.conv, x, w, algo="fft")
    cupy.fft.config.get_plan_cache().clear()
    x[...] = 2
    np.testing.assert_allclose(graph().get(), 30, 1e-5)


BAD = [
    ({"padding_mode": "mirror"}, ValueError, "padding_mode must be 'constant' or .*, not 'mirror'"),
    ({"padding": -2}, ValueError, "the kernel spans 2 cells of axis 2, but that has 0"),
    ({"padding": "all"}, ValueError, "padding must be 'valid' or 'same' or 'full'"),
    ({"padding": [(-(2**70), 2**70)]}, ValueError, "axis 2 comes to"),
    ({"padding": 2**50, "stride": 2**50, "padding_mode": "wrap"}, ValueError, "x with its padding"),
    ({"x": np.ones((1, 1, 0)), "padding": 1, "padding_mode": "edge"}, ValueError, "an axis of 0"),
    ({"w": np.ones((1, 1, 2), C64)}, TypeError, "x is float64, but w is complex64"),
    ({"w": np.ones((1, 1, 2), complex), "activation": "relu"}, ValueError, "complex128 takes no"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[b[2] for b in BAD])
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"conv: {message}"):
        ck.conv(**{"x": np.ones((1, 1, 4)), "w": np.ones((1, 1, 2))} | changes)


def test_dy_has_the_results_dtype():
    x = np.ones((1, 1, 2))
    for w, dy in product([x, 1j * x], [x[..., :1], 1j * x[..., :1]]):
        if w.dtype != dy.dtype:
            with pytest.raises(TypeError, match=r"conv_backward: dy is \w+, but \w is"):
                ck.conv_backward(dy, x, w)
