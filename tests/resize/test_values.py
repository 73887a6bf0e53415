from fractions import Fraction
from math import floor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import floats, generators, laid_out, layouts, normal, writable_layouts
from tests.support.compare import assert_same, assert_within, sum_error
from tests.support.peer import assert_agrees_with_torch

MODES = [{"mode": "nearest"}, {"align_corners": False}, {"align_corners": True}]
lengths = st.sampled_from([1, 2, 3, 5, 8, 13, 16])


def matrix(inputs, outputs, mode="bilinear", align_corners=False):
    weights, half = np.zeros((outputs, inputs)), Fraction(1, 2)
    for i in range(outputs):
        if mode == "nearest":
            at = i * inputs // outputs
        elif align_corners:
            at = Fraction(i * (inputs - 1), max(outputs - 1, 1))
        else:
            at = max((i + half) * inputs / outputs - half, 0)
        weights[i, floor(at)] += float(1 - at % 1)
        weights[i, min(floor(at) + 1, inputs - 1)] += float(at % 1)
    return weights


def assert_product(got, source, matrices):
    def product(values, matrices):
        for weights in matrices:
            values = np.tensordot(values, weights, (2, 1))
        return values

    terms = product(np.ones(source.shape), [weights != 0 for weights in matrices])
    wide = source.astype(float)
    assert_within(
        got, product(wide, matrices), sum_error(terms, got.dtype) * product(abs(wide), matrices)
    )


def run_and_check(backend, x, dy, **options):
    y, pullback = ck.vjp(ck.resize, backend.put(x), dy.shape[2:], **options)
    matrices = [matrix(*pair, **options) for pair in zip(x.shape[2:], dy.shape[2:], strict=True)]
    assert_product(backend.get(y), x, matrices)
    assert_product(backend.call(pullback, dy), dy, [weights.T for weights in matrices])


@given(st.data(), st.sampled_from(MODES), floats, layouts, layouts, generators)
def test_any_size(backend, data, options, dtype, layout, dy_layout, random):
    rank = data.draw(st.integers(1, 3)) if "mode" in options else 2
    planes = data.draw(st.sampled_from([(1, 1), (3, 3), (2, 8)]))
    x, dy = ((*planes, *data.draw(st.tuples(*[lengths] * rank))) for _ in range(2))
    run_and_check(
        backend, normal(random, x, dtype, layout), normal(random, dy, dtype, dy_layout), **options
    )


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("options", MODES, ids=str)
def test_each_plan_of_long_gradients(device, launches, layout, options):
    random = np.random.default_rng(0)
    x, dy = (normal(random, (1, 4, *size), layout=layout) for size in ((1, 2), (50, 70)))
    run_and_check(device, x, dy, **options)
    assert launches[-1].endswith(" 32>")


@given(st.tuples(*[st.integers(1, 30)] * 4), st.sampled_from(MODES[1:]), generators)
def test_bilinear_agrees_with_torch(torch, native, sizes, options, random):
    interpolate = torch.nn.functional.interpolate
    arrays, size = {"x": random.normal(size=(2, 3, *sizes[:2]))}, sizes[2:]

    def theirs(x):
        return interpolate(x, size, mode="bilinear", **options)

    assert_agrees_with_torch(native, ck.resize, theirs, arrays, size=size, **options)


@pytest.mark.parametrize("size", [(14,), (3, 20), (2, 9, 5)], ids=str)
def test_nearest_agrees_with_torch(torch, native, size):
    interpolate = torch.nn.functional.interpolate
    arrays = {"x": np.random.default_rng(0).normal(size=(2, 3, *[7] * len(size)))}
    options = {"size": size, "mode": "nearest"}
    assert_agrees_with_torch(native, ck.resize, lambda x: interpolate(x, size), arrays, **options)


@pytest.mark.parametrize("options", MODES, ids=str)
def test_the_same_size_changes_nothing(backend, options):
    x = np.float32([[[[1, np.inf, 0.1], [np.nan, -np.inf, 3]]]])
    assert_same(backend.call(ck.resize, x, (2, 3), **options), x)
    np.testing.assert_allclose(backend.call(ck.resize_backward, x, x, (2, 3), **options), x, 2e-7)


@given(writable_layouts, generators)
def test_any_out(backend, layout, random):
    x, dy = normal(random, (2, 4, 3, 3), layout="channels_last"), normal(random, (2, 4, 5, 5))
    y, dx = backend.put_all(laid_out(dy, layout), laid_out(x, layout))
    ck.resize(backend.put(x), 5, out=y)
    ck.resize_backward(*backend.put_all(dy, x), 5, out=dx)
    assert_product(backend.get(y), x, [matrix(3, 5)] * 2)
    assert_product(backend.get(dx), dy, [matrix(3, 5).T] * 2)
    assert ck.resize(backend.put(x), 5).strides == laid_out(dy, "channels_last").strides


def test_empty(backend):
    y, pullback = ck.vjp(ck.resize, backend.put(np.ones((0, 2, 3, 3))), 4)
    assert (y.shape, pullback(y).shape) == ((0, 2, 4, 4), (0, 2, 3, 3))


BAD = [
    ((1, 1, 4), {}, ValueError, r"x must have 4 axes \(N, C, H, W\)"),
    ((1, 1), {"mode": "nearest"}, ValueError, "x must have 3, 4 or 5 axes"),
    ((1, 1, 0, 2), {}, ValueError, "every spatial axis needs a cell"),
    ((1, 1, 2, 2), {"size": (2, 0)}, ValueError, "size must be a positive int or 2 of them"),
    ((1, 1, 2, 2), {"size": 2.5}, TypeError, "size must be an int or 2 ints"),
    ((1, 1, 2, 2), {"size": 2**62}, ValueError, f".* must not exceed {2**60}"),
    ((1, 1, 2, 2), {"mode": "cubic"}, ValueError, "mode must be 'bilinear' or 'nearest'"),
    ((1, 1, 2), {"mode": "nearest", "align_corners": True}, ValueError, "align_corners must be"),
]


@pytest.mark.parametrize(("shape", "options", "error", "message"), BAD, ids=[b[3] for b in BAD])
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=f"resize: {message}"):
        ck.resize(np.ones(shape), **{"size": 3} | options)


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((1025, 4, 512, 512), np.float16)
    x[-1] = 1
    y, pullback = ck.vjp(ck.resize, x, 1024)
    assert (y[-1] == 1).all()
    assert (pullback(y) == 4 * x).all()
