"""Fused activations, against the same steps one after another in float64."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._core.activations import MODES
from tests.conv.oracle import Axis, Layer, random_array, results, wide
from tests.support.arrays import FLOATS
from tests.support.compare import assert_accurate_overall, assert_same, relative_error

F32, _, F16, _ = FLOATS
RANDOM = "rrelu", {"training": True, "seed": 5}
PLANE = Axis(5, 3, 1, 1, 1), Axis(8, 3, 1, 1, 1)
LAYERS = {
    "gemm": (ck.conv, Layer(PLANE, 8, 12), "auto"),
    "split-K": (ck.conv, Layer((Axis(4, 3),), 1024, 8), "auto"),
    "depthwise": (ck.conv, Layer(PLANE, 1, 1, 4), "auto"),
    "direct": (ck.conv, Layer(PLANE, 2, 3), "direct"),
    "gaps": (ck.conv_transpose, Layer((Axis(11, 2, 3),), 12, 8), "auto"),
}


def run_and_check(backend, function, layer, algo, mode, dtype, layout):
    random = np.random.default_rng(0)
    x, w, dy = layer.arrays(random, dtype, [layout] * 3, scale=layer.in_channels**-0.25)
    options = layer.options
    if function is ck.conv_transpose:
        x, dy, options = dy, x, layer.transposed_options
    bias = random_array(random, dy.shape[1:2], dtype)
    sums, pullback = ck.vjp(function, *map(wide, (x, w, bias)), **options)
    exact = pullback(ck.activation_backward(wide(dy), sums, mode))

    options |= {"algo": algo, "activation": mode}
    y, *gradients = results(backend, function, x, w, bias, dy, **options)
    assert_accurate_overall(y, ck.activation(sums, mode))
    assert_same(backend.call(function, x, w, bias, **options), y)
    again = backend.call(getattr(ck, f"{function.__name__}_backward"), dy, x, w, bias, **options)
    for got, other, expected in zip(gradients, again, exact, strict=True):
        assert_same(got, other)
        assert relative_error(got, expected) <= (2e-6 if dtype == F32 else 2**-10)


@pytest.mark.parametrize("mode", sorted(MODES))
def test_every_mode(backend, mode):
    run_and_check(backend, *LAYERS["direct"], mode, F32, "contiguous")


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(
    ("mode", "dtype", "layout"),
    [
        ("relu", F16, "channels_last"),
        (("hardtanh", {"max_val": 0.7}), F16, "contiguous"),
        ("gelu", F32, "channels_last"),
        (RANDOM, F32, "channels_last"),
    ],
    ids=str,
)
def test_each_plan(backend, kind, mode, dtype, layout):
    run_and_check(backend, *LAYERS[kind], mode, dtype, layout)


def test_sums_are_not_rounded_first(backend):
    x, w = np.float16([[[6, -(2**-12), 60000, 60000]]]), np.float16([[[1, 1]]])
    dy = np.ones((1, 1, 2), F16)
    y, dx, *_ = results(backend, ck.conv, x, w, None, dy, stride=2, activation="relu6")
    assert (y.tolist(), dx.tolist()) == ([[[6, 6]]], [[[1, 1, 0, 0]]])
    small = "leaky_relu", {"negative_slope": 0.25}
    assert backend.call(ck.conv, x, -w, stride=2, activation=small)[0, 0, 1] == -30000


def test_a_fresh_seed_reaches_the_pullback(backend):
    x, w = -np.ones((1, 1, 64), F32), np.ones((1, 1, 1), F32)
    mode = "rrelu", {"training": True}
    first, second = (results(backend, ck.conv, x, w, None, x, activation=mode) for _ in range(2))
    assert_same(first[0], first[1])
    assert_same(second[0], second[1])
    assert (first[0] != second[0]).any()


def test_a_pullback_does_not_convolve_again(device, launches):
    x, w, dy = device.put_all(*LAYERS["gemm"][1].arrays(np.random.default_rng(0), F32))
    for mode in "relu", "gelu":
        _, pullback = ck.vjp(ck.conv, x, w, padding=1, activation=mode)
        launches.clear()
        pullback(dy, wrt="x")
        assert sum("implicit_gemm" in name for name in launches) == 1
