import numpy as np
import pytest

import cupy_kernels as ck
from tests.batch_norm.oracle import Exact, parameters
from tests.hardening.case import placed
from tests.support.arrays import normal
from tests.support.cases import F16, F32, F64, LAST
from tests.support.compare import assert_same, assert_within, eps
from tests.support.peer import assert_agrees_with_torch


def check(backend, shape, dtype, training, mode, layout="contiguous", wrt=None):
    random = np.random.default_rng(0)
    x, dy = normal(random, shape, dtype, mean=2), normal(random, shape, dtype)
    residual, arrays = normal(random, shape, dtype, layout), parameters(random, shape[1])
    exact = Exact(x, arrays, training)
    z = exact.y + residual.astype(float)
    arguments = placed(backend, arrays | {"x": x, "residual": residual})
    y, pullback = ck.vjp(ck.batch_norm, **arguments, training=training, activation=mode)
    assert_within(backend.get(y), z.clip(0) if mode else z, exact.y_error + eps(F32) * abs(z))
    # Beside the kink, the forward pass says which side an element is on.
    dz = np.where((backend.get(y) > 0) | (mode is None), dy, 0).astype(dtype)
    *gradients, dresidual = backend.call(pullback, dy, wrt=wrt)
    exact.check_gradients(gradients, dz)
    if wrt in (None, "residual"):
        assert_same(dresidual, dz)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("mode", [None, "relu"])
def test_it_comes_before_the_activation(backend, training, mode):
    check(backend, (4, 5, 6), F32, training, mode)


@pytest.mark.parametrize("shape", [(20, 3, 27, 27), (20, 24, 7, 7), (9001, 33)], ids=str)
def test_each_thread_map(device, shape):
    check(device, shape, F16, True, "relu")


@pytest.mark.parametrize("wrt", ["x", "weight", "residual"])
def test_one_gradient_alone(backend, wrt):
    check(backend, (4, 5, 6), F32, True, "relu", LAST, wrt)


def test_it_has_the_shape_of_x():
    with pytest.raises(ValueError, match=r"shape \(3,\), but the result has shape \(2, 3\)"):
        ck.batch_norm(np.ones((2, 3)), training=True, residual=np.ones(3))


def test_agrees_with_torch(native, torch):
    def theirs(x, weight, bias, residual):
        return (torch.nn.functional.batch_norm(x, None, None, weight, bias, True) + residual).relu()

    random = np.random.default_rng(0)
    shapes = {"x": (4, 5, 6), "weight": (5,), "bias": (5,), "residual": (4, 5, 6)}
    arrays = {name: normal(random, shape, F64) for name, shape in shapes.items()}
    assert_agrees_with_torch(
        native, ck.batch_norm, theirs, arrays, training=True, activation="relu"
    )
