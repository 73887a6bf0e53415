"""Agreement with PyTorch, and what only a real GPU can show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import generators
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch
from tests.support.streams import delayed_stream


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@given(generators, st.integers(1, 4), st.data())
def test_agrees_with_torch(torch, native, name, random, rank, data):
    shape = np.exp(random.dirichlet(np.ones(rank)) * random.uniform(0, 14)).astype(int)
    axis, x = data.draw(st.integers(-rank, rank - 1)), random.normal(0, 5, shape)
    ours, theirs = getattr(ck, name), getattr(torch, name)
    assert_agrees_with_torch(native, ours, lambda x: theirs(x, axis), {"x": x}, axis=axis)


@pytest.mark.parametrize("shape", [(300, 70000), (2, 2**22), (70000, 300)], ids=str)
def test_streams_and_repeatable_bits(gpu, shape):
    x = gpu.put(np.random.default_rng(0).normal(size=shape).astype(np.float32))

    def chain(x):
        y, pullback = ck.vjp(ck.softmax, x, int(np.argmax(shape)))
        return pullback(y)

    assert_same(gpu.get(delayed_stream(gpu.cupy, lambda: chain(x.copy()))), gpu.get(chain(x)))


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((2**22 + 1, 1024), np.float16)
    y = ck.softmax(x)
    assert (y[-1] == 1 / 1024).all()
    assert y.min() == y.max()

    x.fill(-np.inf)
    x[[0, -1], 1:] = x[[1, -2], 0] = 3
    ck.softmax(x, 0, out=y)
    assert (y == (x == 3) * np.float16(0.5)).all()
    ck.softmax(x, None, out=y)
    assert (y == (x == 3) * np.float16(1 / 2048)).all()
    x.fill(0)
    x[-1, -1] = 2048
    ck.softmax_backward(x, axis=None, y=y, out=x)
    assert x[-1, -1].item() == 1 - 1 / 2048
    assert x[0, 1].item() == -1 / 2048
