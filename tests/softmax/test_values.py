import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.softmax.oracle import FUNCTIONS, check_all, check_gradient, check_value
from tests.support.arrays import (
    FLOATS,
    floats,
    generators,
    laid_out,
    layouts,
    normal,
    shapes,
    writable_layouts,
)
from tests.support.compare import assert_accurate_overall, assert_same

INF, NAN = np.inf, np.nan


@st.composite
def shapes_and_axes(draw):
    shape = draw(shapes)
    single = st.integers(-len(shape), len(shape) - 1) if shape else st.none()
    several = st.lists(st.sampled_from(range(len(shape))), unique=True) if shape else st.just([])
    return shape, draw(single | several.map(tuple) | st.none())


@given(shapes_and_axes(), floats, layouts, writable_layouts, st.booleans(), generators)
def test_any_axes_of_any_view(backend, problem, dtype, layout, out_layout, is_log, random):
    shape, axis = problem
    x = normal(random, shape, dtype, layout, scale=4)
    out = backend.put(normal(random, shape, dtype, out_layout))
    assert FUNCTIONS[is_log][0](backend.put(x), axis, out=out) is out
    check_value(backend.get(out), x, axis, is_log)


@given(shapes_and_axes(), floats, layouts, layouts, st.booleans(), generators)
def test_gradients_of_any_view(backend, problem, dtype, layout, dy_layout, is_log, random):
    shape, axis = problem
    x, dy = normal(random, shape, dtype, layout, scale=4), normal(random, shape, dtype, dy_layout)
    check_gradient(backend.call(FUNCTIONS[is_log][1], dy, x, axis), dy, axis, is_log, x=x)


@pytest.mark.parametrize("is_log", [False, True])
def test_gradients_against_finite_differences(is_log):
    forward, backward = FUNCTIONS[is_log]
    x, dy, step = np.random.default_rng(0).normal(size=(3, 3, 4, 5))
    ahead, behind = (forward(x + h * step, (0, 2)) for h in (1e-6, -1e-6))
    expected = ((ahead - behind) * dy).sum() / 2e-6
    assert (backward(dy, x, (0, 2)) * step).sum() == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_special_values(backend, dtype, axis):
    rows = [[0, -INF, 0, -INF], [1, NAN, 2, 3], [1, 2, INF, 3], [-INF] * 4, [INF, INF, 0, 0]]
    rows += [[-1000] * 4, [60000, -60000, 60000, 0], [NAN] * 4]
    x = np.array(np.array(rows).T if axis == 0 else rows, dtype, order="C")
    y = np.moveaxis(backend.call(ck.softmax, x, axis), axis, 1)
    expected = [[0.5, 0, 0.5, 0], *[[NAN] * 4] * 4, [0.25] * 4, [0.5, 0, 0.5, 0], [NAN] * 4]
    assert_same(y, np.array(expected, dtype))
    check_all(backend, x, np.ones_like(x), axis, is_log=True)


@pytest.mark.parametrize("value", [-1000, -3.4028234e38, 3.4028234e38])
def test_equal_logits_of_any_size(backend, value):
    y = backend.call(ck.softmax, np.full((10, 512), value, np.float32))
    assert_same(y, np.full((10, 512), 1 / 512, np.float32))


@pytest.mark.parametrize("shape", [(2, 30000), (1, 600000), (30000, 4)], ids=str)
def test_long_slices_that_are_mostly_masked_or_keep_rising(backend, shape):
    axis, size = int(np.argmax(shape)), max(shape)
    rising = np.linspace(-40, 40, size, dtype=np.float32)
    for logits in (rising, np.where(np.arange(size) < size - 3, -INF, rising)):
        x = np.array(np.broadcast_to(np.expand_dims(logits, 1 - axis), shape), order="C")
        check_value(backend.call(ck.softmax, x, axis), x, axis, is_log=False)


@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
def test_whole_results_are_accurate(backend, dtype):
    x, dy = np.random.default_rng(1).normal(size=(2, 6, 1000)).astype(dtype)
    wide = x.astype(float)
    assert_accurate_overall(backend.call(ck.softmax, x), ck.softmax(wide))
    exact = ck.softmax_backward(dy.astype(float), wide)
    assert_accurate_overall(backend.call(ck.softmax_backward, dy, x), exact)


@pytest.mark.parametrize("axis", [1, (2, 3), -1])
def test_channels_last_needs_no_copy(device, launches, axis):
    host = normal(np.random.default_rng(2), (2, 8, 4, 4), layout="channels_last")
    x = device.put(host)
    y, pullback = ck.vjp(ck.softmax, x, axis)
    dx = pullback(y)
    assert y.strides == dx.strides == x.strides
    assert [name.split("<")[0] for name in launches] == ["softmax"] * 2
    assert_same(device.get(dx), device.get(ck.softmax_backward(y, x, axis)))


@pytest.mark.parametrize("layout", ["channels_last", "transposed"])
def test_a_transposed_dy_or_out_is_copied_by_tiles(device, launches, layout):
    random = np.random.default_rng(5)
    x, dy = normal(random, (2, 40, 9, 11)), normal(random, (2, 40, 9, 11), layout=layout)
    # The second round is replayed.
    for _ in range(2):
        out = device.put(dy)
        ck.softmax_backward(out, device.put(x), 1, out=out)
        check_gradient(device.get(out), dy, 1, False, x=x)
    assert [name.split("<")[0] for name in launches] == [
        "copy_matrices",
        "softmax",
        "copy_matrices",
    ]


@pytest.mark.parametrize("shape", [(6, 1000), (3, 1001), (1, 600000)], ids=str)
def test_in_place_and_overlapping(backend, shape):
    host = normal(np.random.default_rng(3), (shape[0] + 1, shape[1]))
    x = backend.put(host)
    ck.softmax(x[:-1], out=x[:-1])
    check_value(backend.get(x)[:-1], host[:-1], -1, is_log=False)
    assert_same(backend.get(x)[-1], host[-1])
    flat = backend.put(host.ravel())
    shifted = flat[4 : 4 + host[1:].size].reshape(shape)
    ck.softmax(flat[: shifted.size].reshape(shape), out=shifted)
    check_value(backend.get(shifted), host[:-1], -1, is_log=False)


def test_vjp_in_place_keeps_the_logits(backend):
    host, dy = normal(np.random.default_rng(4), (2, 6, 1000))
    x = backend.put(host)
    _, pullback = ck.vjp(ck.softmax, x, out=x)
    check_gradient(backend.call(pullback, dy), dy, -1, False, x=host)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)], ids=str)
def test_empty(backend, shape):
    x = np.zeros(shape, np.float32)
    assert_same(backend.call(ck.log_softmax, x), x)
    assert_same(backend.call(ck.softmax_backward, x, x, 0), x)


def test_integers_and_numpy_axes(backend):
    x = laid_out(np.arange(6).reshape(2, 3), "fortran")
    for axis in (np.int8(-2), [0], (np.int64(0),)):
        check_value(backend.call(ck.softmax, x, axis), x.astype(float), 0, is_log=False)


@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (2, ValueError, "softmax: axis 2 is out of range for an array with 2 axes"),
        ((0, -3), IndexError, "softmax: axis -3 is out of range for an array with 2 axes"),
        ((1, -1), ValueError, r"axis must name each axis once, but is \(1, -1\)"),
        (1.0, TypeError, "axis must be an int, several ints or None, not 1.0"),
        (True, TypeError, "not True"),
    ],
)
def test_bad_axes(backend, axis, error, message):
    x = backend.put(np.ones((2, 3)))
    with pytest.raises(error, match=message):
        ck.softmax(x, axis, out=x)
    assert_same(backend.get(x), np.ones((2, 3)))


def test_bad_gradient_arguments():
    x = np.ones((2, 3))
    with pytest.raises(TypeError, match="log_softmax_backward: takes x or y=, but got both"):
        ck.log_softmax_backward(x, x, y=x)
    with pytest.raises(TypeError, match="but got neither"):
        ck.softmax_backward(x)
    with pytest.raises(ValueError, match=r"dy has shape \(3, 2\), but .* \(2, 3\)"):
        ck.softmax_backward(x.T, y=x)
