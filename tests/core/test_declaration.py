"""What follows from a declaration, on operators that no public function has."""

from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._core.call import Input
from cupy_kernels._core.functions import gradient_of, run, runs
from cupy_kernels._core.operator import Operator, Result
from tests.support.compare import assert_same

X = np.float32([-2, -1, 1, 3])


class Halves(NamedTuple):
    positive: object
    negative: object


class _Split(Operator):
    """Built from other operators."""

    inputs = {"x": Input()}
    results = {"positive": Result("x"), "negative": Result("x")}
    results_type = Halves

    def __init__(self, call):
        self.call, self.shapes = call, dict.fromkeys(self.results, call["x"].shape)

    def forward(self, positive, negative):
        ck.relu(self.call["x"], out=positive)
        ck.relu(ck.activation(self.call["x"], "identity", alpha=-1), out=negative)

    def backward(self, dpositive, dnegative, dx):
        flipped = ck.activation(self.call["x"], "identity", alpha=-1)
        ck.relu_backward(dpositive, self.call["x"], out=dx)
        ck.activation_backward(dnegative, flipped, "relu", alpha=-1, beta=1, out=dx)


@runs(_Split)
def split(x, *, out=None):
    return run(split, locals())


@gradient_of(split)
def split_backward(dpositive, dnegative, x, *, out=None):
    return run(split_backward, locals())


class _Copy(Operator):
    """It writes its result behind the runtime's back."""

    def __init__(self, call):
        self.call, self.shapes = call, {"y": call["x"].shape}

    def forward(self, y):
        y[...] = self.call["x"]


@runs(_Copy)
def copy(x, *, out=None):
    return run(copy, locals())


class _Halve(Operator):
    """It computes with a run-time scalar on the host."""

    scalars = ("factor",)

    def __init__(self, call):
        self.call, self.shapes = call, {"y": call["x"].shape}

    @classmethod
    def check_scalars(cls, check, arguments):
        return (check.real("factor", arguments["factor"]),)

    def forward(self, y):
        ck.activation(self.call["x"], "identity", alpha=self.call.scalars[0] / 2, out=y)


@runs(_Halve)
def halve(x, factor, *, out=None):
    return run(halve, locals())


def test_several_results_and_their_gradients(backend):
    for x in X, -X, 2 * X:
        halves, pullback = ck.vjp(split, backend.put(x))
        assert_same(backend.get(halves.positive), np.maximum(x, 0))
        assert_same(backend.get(halves.negative), np.maximum(-x, 0))
        expected = np.float32(np.where(x > 0, 2, -5))
        upstream = backend.put_all(*np.float32([[2] * 4, [5] * 4]))
        assert_same(backend.get(pullback(upstream)), expected)
        assert_same(backend.get(split_backward(*upstream, backend.put(x))), expected)


def test_out_for_several_results(backend):
    x = backend.put(X)
    halves = split(x, out=(x, None))
    assert halves.positive is x
    assert [backend.get(half).tolist() for half in halves] == [[0, 0, 1, 3], [2, 1, 0, 0]]
    with pytest.raises(TypeError, match="split: out must be a tuple of 2"):
        split(x, out=x)


def test_an_operator_made_of_others_is_replayed_as_one(device, launches):
    device.call(split, X)
    launches.clear()
    assert [half.tolist() for half in device.call(split, -X)] == [[2, 1, 0, 0], [0, 0, 1, 3]]
    assert not launches


def test_a_result_that_no_step_wrote_is_never_replayed(device):
    for x in X, -X:
        assert_same(device.call(copy, x), x)


def test_what_the_host_derives_from_a_scalar_is_never_replayed(device):
    for factor in 4.0, 6.0:
        assert_same(device.call(halve, X, factor), X * np.float32(factor / 2))


def test_dask_cuts_nothing_that_is_not_declared():
    positive, negative = ck.dask.apply(split, da.from_array(X, chunks=1))
    assert positive.chunks == negative.chunks == ((4,),)
    assert (positive - negative).compute().tolist() == X.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_gradients_are_written_into_destinations_or_take_an_addend(backend, dtype):
    x, w, dy = (np.arange(size, dtype=dtype).reshape(1, 1, size) for size in (5, 2, 4))
    expected = ck.conv_backward(dy, x, w)
    pullback = ck.vjp(ck.conv, *backend.put_all(x, w))[1]
    into = {"w": backend.put(np.ones_like(w))}
    for times in 1, 2, 3:
        addend = backend.put(times * x)
        found = pullback.gradients([backend.put(dy)], ["x", "w"], into, addend)
        assert found["w"] is into["w"]
        assert backend.get(found["x"]).tolist() == (expected.dx + times * x).tolist()
        assert backend.get(found["w"]).tolist() == expected.dw.tolist()
        assert_same(backend.get(addend), times * x)


def test_several_results_are_traced(backend):
    gradient = ck.grad(lambda x: (3 * split(x).negative).sum())(backend.put(X))
    assert_same(backend.get(gradient), np.float32([-3, -3, 0, 0]))
