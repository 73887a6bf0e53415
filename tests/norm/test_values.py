from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.norm.oracle import arguments, check, run
from tests.support.arrays import FLOATS, floats, generators, laid_out, layouts, writable_layouts
from tests.support.calls import RRELU
from tests.support.cases import BF16, F16, F32, F64, LAST
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch

sizes = st.sampled_from([1, 2, 3, 4, 7, 8, 16, 33])
shapes = st.lists(sizes, min_size=1, max_size=5).map(tuple).filter(lambda s: prod(s) < 20000)
absent = st.sets(st.sampled_from(["weight", "bias"]))
CALLS = {
    "layer": (ck.layer_norm, {"axis": (2, 3)}),
    "rms": (ck.rms_norm, {"axis": 1}),
    "group": (ck.group_norm, {"groups": 2, "activation": "silu"}),
    "instance": (ck.instance_norm, {}),
}
each_norm = pytest.mark.parametrize(("function", "options"), CALLS.values(), ids=CALLS)
SHAPE = 3, 6, 4, 6


def drawn_arrays(data, random, function, shape, **options):
    dtype = data.draw(floats)
    parameters = data.draw(st.sampled_from([dtype, F32])) if dtype.itemsize == 2 else dtype
    x, dy, affine = arguments(
        random, function, shape, dtype, data.draw(layouts), parameters, **options
    )
    left_out = data.draw(absent)
    return x, dy, {name: array for name, array in affine.items() if name not in left_out}


@given(st.sampled_from([ck.layer_norm, ck.rms_norm]), shapes, st.data(), generators)
def test_any_axes(native, function, shape, data, random):
    axis = tuple(data.draw(st.sets(st.integers(-len(shape), -1), min_size=1)))
    check(native, function, *drawn_arrays(data, random, function, shape, axis=axis), axis=axis)


@given(shapes, sizes, sizes, st.sampled_from([None, "relu", "silu", RRELU]), st.data(), generators)
def test_any_groups(native, shape, groups, size, activation, data, random):
    shape = shape[0], groups * size, *shape[1:3]
    arrays = drawn_arrays(data, random, ck.group_norm, shape)
    check(native, ck.group_norm, *arrays, groups=groups, activation=activation)


@each_norm
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_dtype(backend, function, options, dtype):
    run(backend, function, SHAPE, dtype, **options)


@each_norm
@pytest.mark.parametrize("layout", [LAST, "fortran", "transposed", "stepped", "broadcast"])
def test_each_layout(backend, function, options, layout):
    run(backend, function, SHAPE, F32, layout, **options)


@each_norm
def test_float32_parameters(backend, function, options):
    _, (_, dweight, *_) = run(backend, function, SHAPE, BF16, parameters=F32, **options)
    assert (dweight != dweight.astype(BF16)).any()


def test_parameters_of_two_dtypes(backend):
    x, dy, affine = arguments(
        np.random.default_rng(0), ck.layer_norm, (5, 24), BF16, parameters=F32
    )
    check(backend, ck.layer_norm, x, dy, affine | {"bias": affine["bias"].astype(BF16)})


def test_axes_that_alternate(backend):
    run(backend, ck.layer_norm, SHAPE, F32, axis=(3, 0, 1))


@pytest.mark.parametrize(("shape", "axis"), [((), None), ((3,), ()), ((2, 3), None)])
def test_all_axes_or_none(backend, shape, axis):
    x = np.arange(1, 1 + prod(shape), dtype=F32).reshape(shape)
    weight = np.full(shape if axis is None else (), 2, F32)
    y, pullback = ck.vjp(ck.rms_norm, *backend.put_all(x, weight), axis=axis, eps=0)
    x_hat = x / np.sqrt(np.mean(x**2, axis))
    np.testing.assert_allclose(backend.get(y), 2 * x_hat, 1e-6)
    dweight = backend.call(pullback, np.ones_like(x))[1]
    np.testing.assert_allclose(dweight, x_hat if axis is None else x_hat.sum(), 1e-6)


def test_a_random_activation(backend):
    run(backend, ck.group_norm, SHAPE, F32, LAST, groups=3, activation=RRELU)


@each_norm
@pytest.mark.parametrize("wrt", ["x", "weight"])
def test_one_gradient_alone(backend, function, options, wrt):
    run(backend, function, SHAPE, F32, wrt=wrt, **options)


@each_norm
def test_backward_gives_what_the_pullback_does(backend, function, options):
    x, dy, affine = arguments(np.random.default_rng(0), function, SHAPE, F32, LAST, **options)
    _, expected = check(backend, function, x, dy, affine, **options)
    placed = {name: backend.put(array) for name, array in affine.items()}
    found = backend.call(getattr(ck, f"{function.__name__}_backward"), dy, x, **placed, **options)
    for got, exact in zip(found, expected, strict=True):
        assert_same(got, exact)


@each_norm
@given(writable_layouts, generators)
def test_any_out(native, function, options, layout, random):
    x = arguments(random, function, SHAPE, F32, **options)[0]
    out = native.put(laid_out(np.zeros_like(x), layout))
    assert function(native.put(x), **options, out=out) is out
    np.testing.assert_allclose(native.get(out), function(x, **options), 1e-5, 1e-5)


@each_norm
def test_in_place(backend, function, options):
    x = arguments(np.random.default_rng(0), function, SHAPE, F32, LAST, **options)[0]
    expected, placed = backend.call(function, x, **options), backend.put(x)
    assert_same(backend.get(function(placed, **options, out=placed)), expected)


@each_norm
@pytest.mark.parametrize("shape", [(0, 6, 4, 6), (3, 6, 0, 6)])
def test_empty_arrays(backend, function, options, shape):
    x, dy, affine = arguments(np.random.default_rng(0), function, shape, F32, **options)
    placed = {name: backend.put(array) for name, array in affine.items()}
    y, pullback = ck.vjp(function, backend.put(x), **placed, **options)
    dx, dweight, *_ = backend.call(pullback, dy)
    assert y.shape == dx.shape == shape
    assert_same(dweight, np.zeros_like(affine["weight"]))


def test_a_large_mean(backend):
    y = backend.call(ck.layer_norm, np.float32([50000, 50001, 50002, 50003]))
    np.testing.assert_allclose(y, [-1.3416354, -0.4472118, 0.4472118, 1.3416354], 1e-6)


def test_the_gradient_at_a_constant_slice(backend):
    dx = backend.call(ck.layer_norm_backward, np.float32([1, 0, 0, 0]), np.zeros(4, F32))[0]
    np.testing.assert_allclose(dx, [237.17082, -79.05694, -79.05694, -79.05694], 1e-6)


def test_rms_norm_squares_in_float32(backend):
    y = backend.call(ck.rms_norm, np.float16([[300, 400], [0, 0]]))
    assert_same(y, np.float16([[0.8485, 1.1314], [0, 0]]))


def test_groups_of_single_pixels(backend):
    y = backend.call(ck.group_norm, np.float32([1, 3, 10, 20]).reshape(1, 4, 1, 1), 2)
    np.testing.assert_allclose(y.ravel(), [-0.999995, 0.999995, -0.9999998, 0.9999998], 5e-7)


@pytest.mark.parametrize("value", [0.1, -3e37])
@pytest.mark.parametrize("length", [1, 7])
def test_a_constant_slice_gives_exactly_the_bias(backend, value, length):
    x, bias = np.full((2, 3, length), value, F32), np.float32([0.3, -1, 7])
    expected = np.broadcast_to(bias[:, None], x.shape)
    assert_same(backend.call(ck.instance_norm, x, None, bias), expected)
    y, pullback = ck.vjp(ck.layer_norm, *backend.put_all(x, bias, bias), axis=1)
    assert_same(backend.get(y), expected)
    assert all(np.isfinite(g).all() for g in backend.call(pullback, np.ones_like(x)))


def test_nan_stays_in_its_slice(backend):
    x = np.ones((3, 7), F32)
    x[1, 2] = np.nan
    assert np.isnan(backend.call(ck.layer_norm, x)).all(1).tolist() == [False, True, False]


def test_a_variance_that_overflows_is_never_silently_0(device):
    y = device.call(ck.rms_norm, np.float32([[1e19, -1e19], [1e30, 1e30]]))
    np.testing.assert_allclose(y, [[1, -1], [np.nan] * 2], 1e-6)


X = np.ones((2, 6, 5))


@pytest.mark.parametrize(
    ("function", "given", "error", "message"),
    [
        (ck.group_norm, {"groups": 4}, ValueError, "divide the 6 channels of x, but got 4"),
        (ck.group_norm, {"groups": 0}, ValueError, "divide the 6 channels of x, but got 0"),
        (ck.group_norm, {"groups": 2.0}, TypeError, "groups must be an int, not 2.0"),
        (ck.group_norm, {"groups": 2, "bias": np.ones(2)}, ValueError, r"\(2,\), but x .* \(6,\)"),
        (ck.group_norm, {"groups": 1, "x": X[0, 0]}, ValueError, "2 or more axes"),
        (ck.instance_norm, {"x": X[0]}, ValueError, r"3 or more axes .* shape \(6, 5\)"),
        (ck.layer_norm, {"weight": np.ones(6)}, ValueError, r"\(6,\), .* \(5,\) along axis -1"),
        (ck.layer_norm, {"axis": 3}, ValueError, "axis 3 is out of range"),
        (ck.rms_norm, {"axis": (1, -2)}, ValueError, "each axis once"),
        (ck.rms_norm, {"eps": -1}, ValueError, "eps must not be negative, but got -1"),
        (ck.rms_norm, {"weight": np.ones(5, F16)}, TypeError, "weight is float16, but x is"),
    ],
)
def test_bad_arguments(function, given, error, message):
    with pytest.raises(error, match=message):
        function(**{"x": X} | given)


@each_norm
def test_agrees_with_torch(native, torch, function, options):
    f = torch.nn.functional
    theirs = {
        ck.layer_norm: lambda x, *affine: f.layer_norm(x, SHAPE[2:], *affine),
        ck.rms_norm: lambda x, w: f.rms_norm(x.movedim(1, -1), w.shape, w, 1e-6).movedim(-1, 1),
        ck.group_norm: lambda x, *affine: f.silu(f.group_norm(x, 2, *affine)),
        ck.instance_norm: lambda x, w, bias: f.instance_norm(x, weight=w, bias=bias),
    }[function]
    x, _, affine = arguments(np.random.default_rng(0), function, SHAPE, F64, **options)
    assert_agrees_with_torch(native, function, theirs, {"x": x} | affine, **options)
