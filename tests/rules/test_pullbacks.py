"""What a pullback copies, and gradients where a function is constant."""

import weakref

import numpy as np
import pytest

import cupy_kernels as ck
from tests.interop.calls import DIFFERENTIABLE, assert_results, converted, names
from tests.support.arrays import laid_out
from tests.support.calls import public
from tests.support.compare import assert_same

X = np.float32([[[-1, 2, -3, 4, -5, -6, -7, -8]], [[1, -2, 3, -4, -5, -6, -7, -8]]])
ONE = np.ones((1, 1, 1), np.float32)


def fused_calls(backend, mode):
    return [
        (ck.activation, {"mode": mode}),
        (ck.conv, {"w": backend.put(ONE), "activation": mode}),
        (ck.batch_norm, {"training": True, "activation": mode}),
    ]


def assert_unmoved_by(change, backend, function, *args, **options):
    x = backend.put(X)
    y, pullback = ck.vjp(function, x, *args, **options)

    def dx():
        gradients = pullback(y)
        return backend.get(gradients[0] if isinstance(gradients, tuple) else gradients)

    before = dx()
    change()
    assert_same(dx(), before)


def setting(container, key, value):
    return lambda: container.__setitem__(key, value)


def test_a_seed_array(backend):
    seed = backend.put(np.uint64([1]))
    for number, (function, options) in enumerate(
        [
            (ck.dropout, {"seed": seed}),
            (ck.dropout, {"seed": seed, "out": backend.put(X)}),
            (ck.rrelu, {"seed": seed, "training": True}),
            *fused_calls(backend, ("rrelu", {"seed": seed, "training": True})),
        ]
    ):
        assert_unmoved_by(setting(seed, ..., 2 + number), backend, function, **options)


def test_options(backend):
    parameters = {"negative_slope": 0.5}
    for number, (function, options) in enumerate(fused_calls(backend, ("leaky_relu", parameters))):
        change = setting(parameters, "negative_slope", 2 + number)
        assert_unmoved_by(change, backend, function, **options)
    slope, axes, padding = backend.put(np.array(0.5)), [2], [[0, 1]]
    assert_unmoved_by(setting(slope, ..., 2), backend, ck.leaky_relu, slope)
    assert_unmoved_by(setting(axes, 0, 0), backend, ck.softmax, axes)
    assert_unmoved_by(padding[0].reverse, backend, ck.max_pool, 2, padding=padding)


@pytest.mark.parametrize("name", ["running_mean", "running_var"])
def test_running_statistics(backend, name):
    running = {key: backend.put(np.float32([1])) for key in ("running_mean", "running_var")}
    options = {"training": False, "activation": "gelu", **running}
    assert_unmoved_by(setting(running[name], ..., 4), backend, ck.batch_norm, **options)


FLAT = [
    ("relu", {}, [-1, 0]),
    ("relu6", {}, [-1, 7]),
    ("hardtanh", {}, [-2, 2]),
    ("hardsigmoid", {}, [-4, 4]),
    ("hardswish", {}, [-4, -np.inf]),
    ("trelu", {}, [-1, 0.5]),
    ("softshrink", {}, [-0.25, 0.25]),
    ("leaky_relu", {"negative_slope": 0}, [-1, -2]),
    ("elu", {"alpha": 0}, [-1, -2]),
]


@pytest.mark.parametrize(("name", "options", "x"), FLAT, ids=[name for name, *_ in FLAT])
def test_a_constant_piece_has_a_gradient_of_zero_whatever_dy_holds(backend, name, options, x):
    x, dy = np.float32([*x, np.nan]), np.float32([np.inf, np.nan, 1])
    got = backend.call(public(f"{name}_backward"), dy, x, **options)
    assert_same(got, np.float32([0, 0, np.nan]))


def test_the_gradient_of_the_root_of_relu(backend):
    x, dy = backend.put_all(np.float32([[[-1, 4]]]), np.float32([[[np.inf, 0.25]]]))
    one, zero = backend.put_all(np.float32([1]), np.float32([0]))
    inference = {"training": False, "running_mean": zero, "running_var": one, "eps": 0}
    for dx in (
        ck.relu_backward(dy, x),
        ck.relu_backward(dy, y=ck.relu(x)),
        ck.vjp(ck.conv, x, backend.put(ONE), activation="relu")[1](dy).dx,
        ck.batch_norm_backward(dy, x, activation="relu", **inference).dx,
    ):
        assert backend.get(dx).tolist() == [[[0, 0.25]]]


@pytest.mark.parametrize("function", [ck.dropout, ck.alpha_dropout])
def test_a_dropped_element_has_a_gradient_of_zero(backend, function):
    _, pullback = ck.vjp(function, backend.put(X), seed=0)
    is_kept = backend.call(pullback, np.ones_like(X)) != 0
    assert_same(backend.call(pullback, X * np.nan), np.float32(np.where(is_kept, np.nan, 0)))


def test_a_slope_that_only_underflows_lets_nan_through(backend):
    x, dy = np.float32([-1000, 1000]), np.float32([np.nan, np.nan])
    assert np.isnan(backend.call(ck.sigmoid_backward, dy, x)).all()


@pytest.mark.parametrize(("name", "arguments"), DIFFERENTIABLE, ids=names(DIFFERENTIABLE))
def test_the_result_may_be_overwritten(backend, name, arguments):
    y, pullback = ck.vjp(public(name), **converted(backend.put, arguments))
    dy = np.random.default_rng(0).normal(size=y.shape).astype(y.dtype)
    y[...] = np.nan
    expected = public(f"{name}_backward")(dy, **arguments)
    assert_results(pullback(backend.put(dy)), expected, backend.get)


@pytest.mark.parametrize(("name", "arguments"), DIFFERENTIABLE, ids=names(DIFFERENTIABLE))
def test_the_result_is_not_kept_alive(emulated, name, arguments):
    # The second call is a replay.
    for _ in range(2):
        y, pullback = ck.vjp(public(name), **converted(emulated.put, arguments))
        memory = weakref.ref(y.data.mem)
        del y
        assert memory() is None, pullback


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "stepped"])
@pytest.mark.parametrize(("dtype", "width"), [(np.float16, 344), (np.float32, 343)])
def test_a_fused_relu_keeps_only_a_mask(backend, layout, dtype, width):
    random = np.random.default_rng(0)
    x, dy = (laid_out(random.normal(size=(2, 3, width)).astype(dtype), layout) for _ in range(2))
    x[0, 0, :3], dy[0, 0, :3] = (np.nan, 0, -1), (1, np.inf, np.nan)
    w = backend.put(np.ones((3, 1, 1), dtype))
    _, pullback = ck.vjp(ck.conv, backend.put(x), w, groups=3, activation="relu")
    assert sum(array.nbytes for array in pullback.saved if array is not None) <= x.size / 4 + 512
    assert_same(backend.get(pullback(backend.put(dy), wrt="x").dx), ck.relu_backward(dy, x))


def test_a_list(backend):
    w = [[[2.0]]]
    assert_unmoved_by(setting(w[0][0], 0, 3.0), backend, ck.conv, w)
