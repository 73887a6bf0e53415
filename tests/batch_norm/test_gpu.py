"""Agreement with PyTorch, and what only a real GPU can show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.batch_norm.oracle import RUNNING, parameters
from tests.support.arrays import generators, normal
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch
from tests.support.streams import delayed_stream


@given(
    generators, st.integers(2, 5), st.booleans(), st.sampled_from(["contiguous", "channels_last"])
)
def test_agrees_with_torch(torch, native, random, rank, training, layout):
    shape = np.exp(random.dirichlet(np.ones(rank)) * random.uniform(0, 14)).astype(int)
    shape[0] += 2
    arrays = {"x": normal(random, tuple(shape), np.float64, layout, mean=2)}
    arrays |= parameters(random, shape[1], np.float64)
    hosts = [arrays.pop(name) for name in RUNNING]
    ours, theirs = native.put_all(*hosts), [torch.tensor(host) for host in hosts]
    options = {
        "training": training,
        "momentum": random.random(),
        "eps": 10 ** random.uniform(-5, 0),
    }

    def peer(x, weight, bias):
        return torch.nn.functional.batch_norm(x, *theirs, weight, bias, **options)

    running = dict(zip(RUNNING, ours, strict=True))
    assert_agrees_with_torch(native, ck.batch_norm, peer, arrays, **options, **running)
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(native.get(got), expected.numpy(), 1e-11, 1e-12)


@pytest.mark.parametrize("shape", [(256, 512, 49), (64, 64, 3136), (70000, 300)], ids=str)
def test_streams_and_repeatable_bits(gpu, shape):
    x = gpu.put(normal(np.random.default_rng(0), shape))

    def chain(x):
        y, pullback = ck.vjp(ck.batch_norm, x, training=True, activation="relu")
        return pullback(y).dx

    assert_same(gpu.get(delayed_stream(gpu.cupy, lambda: chain(x.copy()))), gpu.get(chain(x)))


@pytest.mark.huge
@pytest.mark.parametrize(
    "shape", [(2, 2, 2**30 + 1), (2**22 + 2, 1024), (128, 2700, 12544)], ids=str
)
def test_past_2_to_the_32_elements(gpu, shape):
    """The first half of the batch is 1, and the second 5."""
    half, cupy = shape[0] // 2, gpu.cupy
    x = cupy.ones(shape, np.float16)
    x[half:] = 5
    mean, variance, weight = cupy.ones((3, shape[1]), np.float32)
    options = {"running_mean": mean, "running_var": variance, "momentum": 1, "weight": weight}
    y, pullback = ck.vjp(ck.batch_norm, x, training=True, **options)
    assert (y[:half] == -1).all()
    assert (y[half:] == 1).all()
    np.testing.assert_allclose([mean.get() / 3, variance.get() / 4], 1, 2e-6)
    dx, dweight, _ = pullback(y)
    np.testing.assert_allclose(dweight.get(), x.size / shape[1], 4e-6)
    # What is left of dy = x_hat is eps / variance.
    assert -1e-5 < dx.min() <= dx.max() < 1e-5
