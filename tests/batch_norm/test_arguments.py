"""Shared and overlapping arrays, `wrt=`, empty batches and bad arguments."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.batch_norm.oracle import RUNNING, Exact, parameters
from tests.support.arrays import normal
from tests.support.compare import assert_same, assert_within

MODES = pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
NAMES = ("weight", "bias", *RUNNING)


@MODES
@pytest.mark.parametrize("shape", [(2, 2, 4, 3), (40000, 32)], ids=str)
def test_one_array_as_all_four(backend, training, shape):
    random = np.random.default_rng(0)
    x, dy = normal(random, (2, *shape))
    host = random.uniform(0.5, 1, shape[1]).astype(np.float32)
    exact = Exact(x, dict.fromkeys(NAMES, host), training)
    # The second round is replayed.
    for _ in range(2):
        shared = backend.put(host)
        options = dict.fromkeys(NAMES, shared) | {"training": training, "momentum": 1}
        exact.check_gradients(backend.call(ck.batch_norm_backward, dy, x, **options), dy)
        assert_same(backend.get(shared), host)
        y, pullback = ck.vjp(ck.batch_norm, backend.put(x), **options)
        assert_within(backend.get(y), exact.y, exact.y_error)
        exact.check_gradients(backend.call(pullback, dy), dy)
        stored = x.var(exact.axes, float, ddof=1) if training else host
        np.testing.assert_allclose(backend.get(shared), stored, rtol=2e-6)


def test_arrays_that_overlap_only_in_a_later_call(backend):
    x = normal(np.random.default_rng(1), (5, 8, 3))
    host = np.linspace(1, 2, 64, dtype=np.float32)
    for starts in ((0, 16, 32, 48), (0, 16, 4, 48), (0, 16, 32, 36)):
        memory, cuts = backend.put(host), [slice(start, start + 8) for start in starts]
        exact = Exact(x, {name: host[cut] for name, cut in zip(NAMES, cuts, strict=True)}, True)
        views = {name: memory[cut] for name, cut in zip(NAMES, cuts, strict=True)}
        assert_within(
            backend.call(ck.batch_norm, x, training=True, **views), exact.y, exact.y_error
        )
        expected = host.copy()
        expected[cuts[2]] = 0.9 * host[cuts[2]] + 0.1 * x.mean((0, 2))
        expected[cuts[3]] = 0.9 * host[cuts[3]] + 0.1 * x.var((0, 2), ddof=1)
        np.testing.assert_allclose(backend.get(memory), expected, rtol=1e-6)


@MODES
@pytest.mark.parametrize("shape", [(5, 8, 49), (700, 8), (40000, 32)], ids=str)
def test_wrt_and_the_backward_function_agree_with_the_pullback(backend, training, shape):
    random = np.random.default_rng(2)
    hosts, arrays = normal(random, (2, *shape)), parameters(random, shape[1])
    (x, dy), exact = backend.put_all(*hosts), Exact(hosts[0], arrays, training)
    options = {name: backend.put(array) for name, array in arrays.items()} | {"training": training}
    _, pullback = ck.vjp(ck.batch_norm, x, **options)
    for a, b in zip(pullback(dy), ck.batch_norm_backward(dy, x, **options), strict=True):
        assert_same(backend.get(a), backend.get(b))
    for wrt, given in (("x", [0]), (["bias"], [2]), (("x", "weight"), [0, 1])):
        gradients = backend.call(pullback, dy, wrt=wrt)
        assert [i for i, gradient in enumerate(gradients) if gradient is not None] == given
        exact.check_gradients(gradients, hosts[1])


def test_in_place(backend):
    random = np.random.default_rng(3)
    host, dy = normal(random, (2, 5, 8, 49))
    exact, x = Exact(host, {}, True), backend.put(host)
    y, pullback = ck.vjp(ck.batch_norm, x, training=True, out=x)
    assert y is x
    assert_within(backend.get(x), exact.y, exact.y_error)
    exact.check_gradients(backend.call(pullback, dy), dy)


@MODES
def test_channels_last_needs_no_copy(device, launches, training):
    random = np.random.default_rng(4)
    x = device.put(normal(random, (7, 8, 10, 10), layout="channels_last"))
    arrays = {name: device.put(array) for name, array in parameters(random, 8).items()}
    y, pullback = ck.vjp(ck.batch_norm, x, training=training, **arrays)
    assert y.strides == pullback(y).dx.strides == x.strides
    assert all(name.startswith("batch_norm") for name in launches)


@MODES
@pytest.mark.parametrize("shape", [(0, 5, 9), (3, 5, 0), (3, 0, 9)], ids=str)
def test_empty(backend, training, shape):
    x, arrays = np.zeros(shape, np.float32), parameters(np.random.default_rng(5), shape[1])
    placed = {name: backend.put(array) for name, array in arrays.items()}
    y, pullback = ck.vjp(ck.batch_norm, backend.put(x), training=training, **placed)
    assert_same(backend.get(y), x)
    zeros = np.zeros(shape[1], np.float32)
    for got, expected in zip(backend.call(pullback, x), (x, zeros, zeros), strict=True):
        assert_same(got, expected)
    for name, array in arrays.items():
        assert_same(backend.get(placed[name]), array)


def test_integers_take_the_dtype_of_the_floats(backend):
    x, bias, weight = backend.put_all(np.array([[1], [3]]), np.float32([1]), np.array([2]))
    y = ck.batch_norm(x, training=True, bias=bias, weight=weight, eps=0)
    assert_same(backend.get(y), np.float32([[-1], [3]]))


ONES = np.ones(3, np.float32)
BAD = [
    ({"x": ONES}, ValueError, r"x must have 2 or more axes \(N, C, ...\), but has shape \(3,\)"),
    ({"x": np.ones((1, 3, 1), np.float32)}, ValueError, r"2 or more values per channel.* has 1"),
    ({"weight": ONES[:2]}, ValueError, r"weight has shape \(2,\), but the 3 channels of x need"),
    ({"bias": ONES[None]}, ValueError, r"bias has shape \(1, 3\), but .* need \(3,\)"),
    ({"bias": np.ones(3)}, TypeError, "bias is float64, but x is float32"),
    ({"bias": np.ones(3, np.float16)}, TypeError, "bias is float16, but x is float32"),
    ({"running_var": None}, ValueError, "go together, but running_var is None"),
    ({"running_var": None, "training": False}, ValueError, "training=False needs running_var"),
    ({"running_var": np.ones(3, int)}, TypeError, "running_var is updated in place.* not int64"),
    ({"running_var": np.broadcast_to(ONES[:1], 3)}, ValueError, "each element its own memory"),
    ({"training": "yes"}, TypeError, "training must be True or False, not 'yes'"),
    ({"momentum": None}, TypeError, "momentum must be a real number, not None"),
    ({"eps": -1}, ValueError, "eps must not be negative, but got -1"),
    ({"activation": "rulu"}, ValueError, "activation must be one of .* but got 'rulu'"),
    ({"out": np.ones((3, 2), np.float32)}, ValueError, r"out has shape \(3, 2\), but"),
    ({"x": None}, TypeError, "x must be a CuPy array, a NumPy array or a list, not NoneType"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[row[2] for row in BAD])
def test_bad_arguments_change_nothing(backend, changes, error, message):
    arguments = {"x": np.eye(2, 3, dtype=np.float32), "training": True}
    arguments |= dict.fromkeys(RUNNING, ONES) | changes
    placed = {k: backend.put(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
    with pytest.raises(error, match=f"batch_norm: .*{message}"):
        ck.batch_norm(**placed)
    assert_same(backend.get(placed["running_mean"]), ONES)


def test_an_update_is_never_lost():
    x, mean, locked = np.eye(2), np.zeros(2, ">f8"), np.ones(2)
    locked.flags.writeable = False
    with pytest.raises(TypeError, match=r"running_var is updated in place.* not list"):
        ck.batch_norm(x, training=True, running_mean=mean, running_var=[1.0, 1.0])
    with pytest.raises(ValueError, match="running_var must be writable"):
        ck.batch_norm(x, training=True, running_mean=mean, running_var=locked)
    ck.batch_norm(x, training=True, running_mean=mean, running_var=np.ones(2), momentum=1)
    assert mean.tolist() == [0.5, 0.5]


def test_wrt_an_absent_array():
    with pytest.raises(ValueError, match="wrt names weight, but that is None"):
        ck.batch_norm_backward(np.eye(2), np.eye(2), training=True, wrt="weight")
