"""The FIR kernel, on its own and where "auto" picks it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._ops.conv.cuda import fir, passes
from cupy_kernels._ops.conv.cuda.fir import heuristics
from tests.conv.oracle import (
    Axis,
    Layer,
    assert_product,
    check,
    check_tiny_operands,
    check_transpose,
    layers,
    random_array,
    results,
    square,
    wide,
)
from tests.support.arrays import FLOATS, generators, layouts
from tests.support.compare import assert_accurate_overall

F32, F64, F16, BF16 = FLOATS
C64 = np.dtype(np.complex64)


@pytest.fixture
def only_fir(monkeypatch):
    monkeypatch.setattr(passes, "_algorithms", lambda *_, **__: [fir])


@pytest.fixture
def plans(monkeypatch):
    chosen, choose = [], heuristics.choose
    monkeypatch.setattr(heuristics, "choose", lambda *a: chosen.append(choose(*a)) or chosen[-1])
    return chosen


def run(backend, layer, dtype=F32, layout="contiguous", **options):
    random = np.random.default_rng(0)
    x, w, dy = layer.arrays(random, dtype, [layout] * 3)
    check(backend, layer, x, w, dy, random_array(random, w.shape[:1], dtype), **options)
    return x, w, dy


@given(
    layers(channels=(1, 1, 2, 3), groups=(1, 2)), st.sampled_from([F32, C64]), layouts, generators
)
def test_any_geometry(device, only_fir, layer, dtype, layout, random):
    x, w, dy = layer.arrays(random, dtype, [layout] * 3)
    check(device, layer, x, w, dy, random_array(random, dy.shape[1:2], dtype))
    check_transpose(device, layer, x, w, dy, random_array(random, x.shape[1:2], dtype))


@st.composite
def long_axes(draw, most):
    window = draw(st.integers(1, most))
    stride, dilation = (draw(st.sampled_from([1, 1, 1, 2, 3, 4, 6])) for _ in range(2))
    low, high = (draw(st.sampled_from([0, window // 2, window * dilation])) for _ in range(2))
    axis = Axis(draw(st.integers(1, 6 * most)), window, stride, low, high, dilation)
    return axis._replace(size=axis.size - min(axis.room, 0))


@given(st.one_of(st.tuples(long_axes(300)), st.tuples(long_axes(6), long_axes(20))), generators)
def test_any_long_geometry(device, only_fir, axes, random):
    layer = Layer(axes, 1, 1, images=1)
    check(device, layer, *layer.arrays(random, F32))


LONG = {
    "1-D": (Layer((Axis(3000, 129, 1, 64, 64),), 1, 1), F32),
    "a bank": (Layer((Axis(200, 41),), 1, 70), F32),
    "half": (Layer((Axis(300, 127, 1, 63, 63),), 1, 1, 3, images=5), F16),
    "bfloat16": (Layer((Axis(300, 65),), 2, 3), BF16),
    "float64": (Layer((Axis(900, 65, 1, 64, 64),), 1, 1), F64),
    "complex": (Layer((Axis(900, 65, 1, 3, 0),), 2, 1), C64),
    "complex128": (Layer(square(9, 3), 2, 2), np.dtype(np.complex128)),
    "2-D": (Layer(square(40, 23), 1, 1, 2, images=1), F32),
    "3-D": (Layer((Axis(9, 7, 1, 3, 3),) * 3, 1, 1, images=1), F32),
    "column": (Layer((Axis(130, 61, 1, 30, 30), Axis(64, 1)), 1, 1, images=1), F32),
    "decimating": (Layer((Axis(3000, 257, 4, 128, 128),), 1, 1), F32),
    "dilated": (Layer((Axis(2000, 41, 1, 0, 0, 16),), 1, 1), F32),
    "widely dilated": (Layer((Axis(9000, 2, 1, 4096, 0, 4096),), 1, 1), F32),
    "as long as the signal": (Layer((Axis(30003, 30000),), 1, 1, images=1), F32),
}


@pytest.mark.parametrize(("layer", "dtype"), LONG.values(), ids=LONG)
def test_auto_picks_it(device, launches, layer, dtype):
    run(device, layer, dtype)
    assert [name.split("<")[0] for name in launches if "conv_" in name] == ["conv_fir"] * 3


def test_each_kind_of_plan_is_reached(emulated, plans):
    for layer, dtype in LONG.values():
        x, w, dy = layer.arrays(np.random.default_rng(0), dtype)
        results(emulated, ck.conv, x, w, None, dy, **layer.options)
    tilings = [plan.tiling for plan in plans]
    assert {tiling.run_packs for tiling in tilings} == {1, 3, 5}
    assert any(tiling.problem.rows_are_fast for tiling in tilings)
    assert any(tiling.splits.rows > 1 for tiling in tilings)
    assert any(tiling.splits.cols > 1 for tiling in tilings)
    assert any(tiling.stage.cols < tiling.problem.taps.cols for tiling in tilings)
    assert any(plan.slices > 1 for plan in plans)


def test_channels_last_is_transposed_first(device, launches):
    run(device, Layer(square(16, 17), 1, 1, 8), layout="channels_last")
    assert any(name.startswith("copy_matrices") for name in launches)


@pytest.mark.parametrize("name", ["1-D", "as long as the signal"])
def test_an_activation(device, name):
    layer, dtype = LONG[name]
    x, w, _ = layer.arrays(np.random.default_rng(0), dtype, scale=0.1)
    y = device.call(ck.conv, x, w, np.float32([0.5]), activation="tanh", **layer.options)
    np.testing.assert_allclose(y, np.tanh(layer.forward(wide(x), wide(w)) + 0.5), atol=1e-5)


@pytest.mark.parametrize("name", ["1-D", "2-D", "decimating", "dilated"])
def test_nan_reaches_only_what_depends_on_it(backend, name):
    layer, dtype = LONG[name]
    x, w, dy = layer.arrays(np.random.default_rng(0), dtype)
    x.flat[[7, -1]] = np.nan, np.inf
    y, _, dw, _ = results(backend, ck.conv, x, w, None, dy, **layer.options)
    dy_with_nan = np.where(np.arange(dy.size).reshape(dy.shape) == 5, np.nan, dy)
    dx = backend.call(ck.conv_backward_input, dy_with_nan, w, x.shape, **layer.options)
    with np.errstate(invalid="ignore"):
        assert_product(y, layer.forward, x, w)
        assert_product(dw, layer.weights, x, dy)
        assert_product(dx, layer.transpose, dy_with_nan, w)
    assert 0 < np.isfinite(y).mean() < 1


@pytest.mark.parametrize("taps", [961, 29791])
def test_a_box_filter_of_a_constant(device, taps):
    """Equal terms all round the same way."""
    for value in 0.1, 0.7, 1 / 3:
        x, w = np.full((1, 1, taps + 299), value, F32), np.full((1, 1, taps), 1 / taps, F32)
        y = device.call(ck.conv, x, w)
        assert_accurate_overall(y, np.full(y.shape, taps * float(x.flat[0]) * float(w.flat[0])))


def test_operands_near_the_smallest_float32(device):
    check_tiny_operands(device, LONG["1-D"][0])


def test_strides_far_larger_than_the_image(device, only_fir):
    big = 2**40
    run(device, Layer((Axis(2, 2, big, big, big, big + 1),) * 2, 1, 1, images=1))


COL2IM = {
    "wide stride": (Layer((Axis(20, 12, 6, 3, 1), Axis(23, 13, 7, 2, 5)), 3, 8), "contiguous"),
    "dilated": (Layer((Axis(90, 9, 40, 0, 0, 3),), 2, 9, 2), "contiguous"),
    "one output channel": (Layer(square(8, 3), 32, 1), "channels_last"),
    "one input channel": (Layer(square(9, 3, 2), 1, 32), "channels_last"),
}


@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
@pytest.mark.parametrize(("layer", "layout"), COL2IM.values(), ids=COL2IM)
def test_col2im(device, launches, monkeypatch, layer, layout, dtype):
    monkeypatch.setattr(passes.col2im, "MIN_THIN_PIXELS", 0)
    x, w, dy = run(device, layer, dtype, layout)
    assert sum(name.startswith("col2im") for name in launches) == 1
    check_transpose(device, layer, x, w, dy, np.ones(x.shape[1], dtype))
