"""Every activation and slope, over the whole range of every type."""

import json

import numpy as np
import pytest

import cupy_kernels as ck
from benchmarks import accuracy
from benchmarks.accuracy import DTYPES, VARIANTS, Variant, errors, limit
from tests.activations.definitions import POINTS, derivatives
from tests.support.arrays import FLOATS
from tests.support.compare import assert_same, assert_within, compute_type, eps

OTHER_PARAMETERS = [
    Variant("celu", {"alpha": 0.3}),
    Variant("celu", {"alpha": -20.0}),
    Variant("elu", {"alpha": 2.5}),
    Variant("selu", {"alpha": 0.7, "scale": 3.0}),
    Variant("hardsigmoid", {"slope": 0.2}),
    Variant("hardsigmoid", {"slope": -0.25}),
    Variant("hardsigmoid", {"slope": 0.0}),
    Variant("hardtanh", {"min_val": -np.inf, "max_val": 0.1}),
    Variant("leaky_relu", {"negative_slope": 0.0}),
    Variant("leaky_relu", {"negative_slope": -3.0}),
    Variant("rrelu", {"lower": 0.25, "upper": 0.5}),
    Variant("softshrink", {"lambd": 0.1}),
    Variant("trelu", {"theta": -0.3}),
]
every_variant = pytest.mark.parametrize("variant", VARIANTS + OTHER_PARAMETERS, ids=str)


def value_and_slope(backend, variant, x):
    return backend.call(variant.value, x), backend.call(variant.gradient, np.ones_like(x), x)


def assert_accurate(x, found, dtype):
    worst = found.argmax()
    assert found[worst] <= limit(np.dtype(dtype)), f"at x = {x[worst]!r}"


@every_variant
def test_float64_against_mpmath(backend, variant):
    exact = derivatives(variant.name, tuple(variant.options.items()))
    with np.errstate(all="ignore"):
        for order, got in enumerate(value_and_slope(backend, variant, POINTS)):
            scale = abs(exact[order]) + abs(POINTS * exact[order + 1])
            assert_accurate(POINTS, errors(np, got, exact[order], scale), np.float64)


@every_variant
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_all_half_values_and_a_sample_of_float32(backend, variant, dtype):
    (x,) = accuracy.sweep(np, dtype, step=65_521)
    with np.errstate(all="ignore"):
        if dtype == np.float32:
            x = np.concatenate([x, np.linspace(-20, 20, 40_001, dtype=dtype)])
        for found in accuracy.measure(np, variant, x, value_and_slope(backend, variant, x)):
            assert_accurate(x, found, dtype)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_dense_sweep_of_float32(gpu, variant):
    assert max(accuracy.worst_errors(gpu.cupy, variant, DTYPES[0])) <= 8


def test_the_measure_rejects_zeros_and_textbook_formulas():
    x, variant = np.float32([1e-4, -3, 20]), Variant("tanhshrink", {})
    with np.errstate(all="ignore"):
        of_values, of_slopes = accuracy.measure(np, variant, x, (x - np.tanh(x), 0 * x))
        assert (of_values > 8).tolist() == [True, False, False]
        assert (of_slopes > 8).all()
        assert (
            errors(np, np.float16([np.nan, 1]), np.array([1, np.nan]), 1).tolist() == [np.inf] * 2
        )


INF = np.inf
# The value at -inf and +inf, then the slope there.
LIMITS = {
    "celu": (-1, INF, 0, 1),
    "elu": (-1, INF, 0, 1),
    "hardsigmoid": (0, 1, 0, 0),
    "hardtanh": (-1, 1, 0, 0),
    "leaky_relu": (-INF, INF, 0.01, 1),
    "lisht": (INF, INF, -1, 1),
    "logcosh": (INF, INF, -1, 1),
    "logsigmoid": (-INF, 0, 1, 0),
    "relu6": (0, 6, 0, 0),
    "rrelu": (-INF, INF, 11 / 48, 1),
    "selu": (-1.7580993408473766, INF, 0, 1.0507009873554805),
    "sigmoid": (0, 1, 0, 0),
    "softshrink": (-INF, INF, 1, 1),
    "softsign": (-1, 1, 0, 0),
    "tanh": (-1, 1, 0, 0),
    "tanhshrink": (-INF, INF, 1, 1),
}


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_infinities_and_nan(backend, variant, dtype):
    expected = np.reshape(LIMITS.get(variant.name, (0, INF, 0, 1)), (2, 2))
    x = np.array([-INF, INF, np.nan]).astype(dtype)
    for got, limits in zip(value_and_slope(backend, variant, x), expected, strict=True):
        exact = np.append(limits, np.nan)
        assert_within(got, exact, abs(exact) * eps(compute_type(dtype)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "name", "celu elu gelu hardswish leaky_relu mish selu silu softsign tanh tanhshrink".split()
)
def test_zero_keeps_its_sign(backend, name, dtype):
    got = backend.call(getattr(ck, name), np.array([-0.0, 0.0]).astype(dtype)).astype(float)
    assert (got.tolist(), np.signbit(got).tolist()) == ([0, 0], [True, False])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "kinks", "slopes"),
    [
        ("relu", [0], [0]),
        ("relu6", [0, 6], [0, 0]),
        ("hardtanh", [-1, 1], [0, 0]),
        ("hardsigmoid", [-3, 3], [0, 0]),
        ("hardswish", [-3, 3], [0, 1]),
        ("leaky_relu", [0], [0.01]),
        ("selu", [0], [1.7580993408473766]),
        ("softshrink", [-0.5, 0.5], [0, 0]),
        ("trelu", [1], [0]),
        ("softplus", [0], [0.5]),
    ],
)
def test_slopes_at_kinks(backend, dtype, name, kinks, slopes):
    _, got = value_and_slope(backend, Variant(name, {}), np.array(kinks).astype(dtype))
    assert_within(got, np.array(slopes, float), np.abs(slopes) * eps(compute_type(dtype)))


@pytest.mark.parametrize(
    ("variant", "x", "expected"),
    [
        (Variant("selu", {}), -1e-8, -1.7581e-8),
        (Variant("logcosh", {}), 1e-4, 5e-9),
        (Variant("tanhshrink", {}), 1e-4, 3.3333e-13),
        (Variant("gelu", {"approximate": "tanh"}), -6, -8.4396e-11),
        (Variant("softplus", {}), 1000, 1000),
    ],
    ids=str,
)
def test_where_textbook_formulas_fail(backend, variant, x, expected):
    assert backend.call(variant.value, np.float32([x])) == pytest.approx(expected, 2e-5, abs=0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("name", "options", "slope"),
    [
        ("sigmoid", {}, lambda y: y * (1 - y)),
        ("tanh", {}, lambda y: 1 - y * y),
        ("relu", {}, lambda y: np.heaviside(y, 0)),
        ("elu", {"alpha": 2}, lambda y: np.where(y > 0, 1, y + 2)),
        ("selu", {"alpha": 1.5, "scale": 3}, lambda y: np.where(y > 0, 3, y + 4.5)),
    ],
)
def test_gradients_from_the_output(backend, dtype, name, options, slope):
    x = np.append(np.linspace(-12, 12, 193), np.nan).astype(dtype)
    dy = np.linspace(-2, 3, x.size).astype(dtype)
    y = getattr(ck, name)(backend.put(x), **options)
    got = backend.get(getattr(ck, f"{name}_backward")(backend.put(dy), y=y, **options))
    y, dy = backend.get(y).astype(float), dy.astype(float)
    exact = dy * slope(y)
    assert_within(got, exact, 2 * eps(compute_type(dtype)) * (abs(exact) + abs(dy * y)))


def test_nnlib_vectors(backend, vectors):
    records = json.loads((vectors / "nnlib.json").read_text())
    records = [record for record in records if record["function"] in ck.__all__]
    assert len(records) >= 32
    for record in records:
        arrays = [np.array(array, dtype=float) for array in record["arrays"]]
        got = backend.call(getattr(ck, record["function"]), *arrays, **record["kwargs"])
        expected = np.array(record["expected"], dtype=float)
        np.testing.assert_allclose(
            got, expected, record["rtol"], record["atol"], err_msg=record["id"]
        )


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_modes_and_vjp_give_the_bits_of_the_named_functions(backend, variant):
    x, dy = np.random.default_rng(0).normal(0, 3, (2, 50)).astype(np.float32)
    value, gradient = backend.call(variant.value, x), backend.call(variant.gradient, dy, x)
    np.testing.assert_allclose(gradient, dy * value_and_slope(backend, variant, x)[1], rtol=3e-7)
    for function, args in ((getattr(ck, variant.name), ()), (ck.activation, (tuple(variant),))):
        y, pullback = ck.vjp(function, backend.put(x), *args, **({} if args else variant.options))
        assert_same(backend.get(y), value)
        assert_same(backend.call(pullback, dy), gradient)
    assert_same(backend.call(ck.activation_backward, dy, x, tuple(variant)), gradient)
