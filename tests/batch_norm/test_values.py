from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from benchmarks.accuracy import VARIANTS
from cupy_kernels._blocks.activations.problem import Activation
from cupy_kernels._ops.batch_norm import cuda, reference
from cupy_kernels._ops.batch_norm.problem import BatchNorm, Channels
from tests.batch_norm.oracle import RUNNING, Exact, check_all, parameters
from tests.support.arrays import (
    FLOATS,
    floats,
    generators,
    layouts,
    normal,
    shapes,
    writable_layouts,
)
from tests.support.compare import assert_accurate_overall, assert_same, assert_within, compute_type

MODES = pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
# One for each way that a channel's values are brought together.
SHAPES = [(40, 3, 100), (8, 2, 6000), (4, 1, 300000), (700, 8), (40000, 32)]
batches = shapes.filter(lambda shape: len(shape) >= 2 and prod(shape) > shape[1])


@given(batches, floats, st.tuples(layouts, layouts, writable_layouts), st.data(), generators)
def test_any_view(backend, shape, dtype, views, data, random):
    x, dy = normal(random, shape, dtype, views[0], mean=3), normal(random, shape, dtype, views[1])
    narrow, wide = (parameters(random, shape[1], t, views[2]) for t in (dtype, compute_type(dtype)))
    arrays = {name: data.draw(st.sampled_from([narrow, wide]))[name] for name in wide}
    training = data.draw(st.booleans())
    for names in (["weight"], ["bias"], RUNNING * training):
        if data.draw(st.booleans()):
            arrays = {name: array for name, array in arrays.items() if name not in names}
    check_all(backend, x, dy, arrays, training)


@MODES
def test_gradients_against_finite_differences(training):
    random = np.random.default_rng(0)
    arrays = parameters(random, 3, np.float64) | {"x": random.normal(size=(4, 3, 5))}
    dy, options = random.normal(size=(4, 3, 5)), {"training": training, "activation": "mish"}
    gradients = ck.batch_norm_backward(dy, **arrays, **options)
    for name, gradient in zip(("x", "weight", "bias"), gradients, strict=True):
        step = random.normal(size=gradient.shape)
        ahead, behind = (
            ck.batch_norm(**arrays | {name: arrays[name] + h * step}, **options)
            for h in (1e-6, -1e-6)
        )
        expected = ((ahead - behind) * dy).sum() / 2e-6
        assert (gradient * step).sum() == pytest.approx(expected, rel=1e-6)


def test_the_variance_survives_a_large_mean(backend):
    y = backend.call(ck.batch_norm, np.float32([[9999], [10000], [10001]]), training=True)
    np.testing.assert_allclose(y.ravel(), [-1.2247357, 0, 1.2247357], rtol=3e-7)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_large_means_outliers_and_constants(backend, shape):
    random = np.random.default_rng(1)
    arrays, dy = parameters(random, shape[1]), normal(random, shape)
    check_all(backend, normal(random, shape, mean=1e4), dy, arrays, True)
    x = normal(random, shape)
    x[(0, slice(None), *[0] * (x.ndim - 2))] = 1e6
    check_all(backend, x, dy, arrays, True)
    for value in (0.1, -12345.678, 3e37):
        x = np.full(shape, value, np.float32)
        y = backend.call(ck.batch_norm, x, training=True, bias=backend.put(arrays["bias"]))
        assert (np.moveaxis(y, 1, -1) == arrays["bias"]).all()


@pytest.mark.parametrize("shape", [(5, 3, 49), (700, 8)], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_or_infinity_spoils_only_its_channel(backend, shape, value):
    x = normal(np.random.default_rng(2), shape)
    x[(-1, 1, *[-1] * (x.ndim - 2))] = value
    is_nan = np.isnan(np.moveaxis(backend.call(ck.batch_norm, x, training=True), 1, -1))
    assert (is_nan == (np.arange(shape[1]) == 1)).all()


def test_inference_has_its_own_gradient(backend):
    running = dict(zip(RUNNING, backend.put_all(np.zeros(1), np.ones(1)), strict=True))
    x, dy = np.ones((1, 1)), np.full((1, 1), 2.0)
    dx, dweight, dbias = backend.call(ck.batch_norm_backward, dy, x, training=False, **running)
    assert (dx.item(), dweight, dbias) == (pytest.approx(1.99999, abs=1e-9), None, None)


@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
def test_whole_results_are_accurate(backend, dtype):
    random = np.random.default_rng(3)
    x, dy = normal(random, (40, 3, 100), dtype, mean=1), normal(random, (40, 3, 100), dtype)
    arrays = parameters(random, 3)
    y, gradients = check_all(backend, x, dy, arrays, True)
    wide = {name: array.astype(float) for name, array in (arrays | {"x": x}).items()}
    assert_accurate_overall(backend.get(y), ck.batch_norm(**wide, training=True))
    exact = ck.batch_norm_backward(dy.astype(float), **wide, training=True)
    for got, values in zip(gradients, exact, strict=True):
        assert_accurate_overall(got, values)


def _check_fused(backend, mode, training, layout="contiguous"):
    random = np.random.default_rng(4)
    x, dy = (normal(random, (6, 4, 10), layout=layout) for _ in range(2))
    arrays = parameters(random, 4)
    exact, placed = Exact(x, arrays, training), {n: backend.put(a) for n, a in arrays.items()}
    y, pullback = ck.vjp(
        ck.batch_norm, backend.put(x), training=training, activation=mode, **placed
    )
    assert y.strides == x.strides
    slope = ck.activation_backward(np.ones(x.shape), exact.y, mode)
    value = ck.activation(exact.y, mode)
    assert_within(backend.get(y), value, abs(slope) * exact.y_error + 8 * exact.unit * abs(value))
    exact.check_gradients(backend.call(pullback, dy), dy * slope)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_activation_is_fused(backend, variant):
    _check_fused(backend, tuple(variant), training=True)


@MODES
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_random_activation_draws_by_the_c_order_index(backend, training, layout):
    _check_fused(backend, ("rrelu", {"training": True, "seed": 7}), training, layout)


def test_a_pullback_keeps_a_fresh_seed(backend):
    arrays = dict(zip(RUNNING, backend.put_all(np.zeros(2), np.ones(2)), strict=True))
    options = {"training": False, "eps": 0, "activation": ("rrelu", {"training": True})}
    y, pullback = ck.vjp(ck.batch_norm, backend.put(-np.ones((9, 2))), **arrays, **options)
    assert len(np.unique(backend.get(y))) == 18
    assert_same(backend.call(pullback, -np.ones((9, 2)))[0], backend.get(y))


@pytest.mark.parametrize("shape", SHAPES[::2], ids=str)
def test_statistics_can_be_found_apart_merged_and_applied(backend, shape):
    steps = reference if backend.name == "numpy" else cuda
    problem, nothing = BatchNorm(True, 0.1, 1e-5, Activation("identity")), Channels(*[None] * 4)
    x = normal(np.random.default_rng(5), shape, mean=5)
    halves = [steps.train(problem, backend.put(half), nothing, None) for half in np.split(x, 2)]
    _, _, means, variances = np.array([backend.get(saved) for saved in halves], float).T
    merged = means.mean(1), variances.mean(1) + means.var(1)
    y = backend.put(np.empty_like(x))
    statistics = backend.put_all(*(values.astype(np.float32) for values in merged))
    steps.normalize(problem, backend.put(x), Channels(None, None, *statistics), y)
    exact = Exact(x, {}, True)
    assert_within(backend.get(y), exact.y, exact.y_error)


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[1], SHAPES[4]], ids=str)
@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 5e18), (np.float64, 5e153)])
def test_squares_that_overflow_where_the_variance_does_not(backend, shape, dtype, size):
    random = np.random.default_rng(0)
    x, dy = normal(random, shape, dtype, scale=size), normal(random, shape, dtype, scale=size**0.9)
    # One value whose own square overflows.
    x.flat[0] = 8 * size
    check_all(backend, x, dy, parameters(random, shape[1], dtype), training=True)


def test_a_tiny_variance_keeps_its_accuracy(backend):
    x = normal(np.random.default_rng(0), SHAPES[4], scale=1e-17)
    wide = x.astype(float)
    y = backend.call(ck.batch_norm, x, training=True, eps=0)
    assert_accurate_overall(y, (wide - wide.mean(0)) / wide.std(0))


def test_a_variance_that_overflows_never_gives_zero(backend):
    x = np.float32([[1e25], [-1e25]])
    running = {name: backend.put(np.ones(1, np.float32)) for name in RUNNING}
    y = backend.call(ck.batch_norm, x, training=True, **running)
    assert np.isnan(y).all() or y.tolist() == [[1], [-1]]
    assert np.isnan(backend.call(ck.batch_norm, x, training=False, **running)).all()
