import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import assert_parts_within, random_array, wide
from tests.pad.oracle import MODES, cells
from tests.support.arrays import BFLOAT16, generators, laid_out, layouts, writable_layouts
from tests.support.compare import assert_same, sum_error
from tests.support.peer import assert_agrees_with_torch

modes = st.sampled_from(MODES)


@st.composite
def problems(draw):
    """A shape, and the widths of its last axes."""
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 8, 9]), min_size=1, max_size=4))
    choices = st.sampled_from([0, 0, 1, 3, 19, -1, -2])
    widths = [(draw(choices), draw(choices)) for _ in range(draw(st.integers(0, len(shape))))][:3]
    sizes = shape[len(shape) - len(widths) :]
    return shape, [(a, max(b, -a - n)) for n, (a, b) in zip(sizes, widths, strict=True)]


def padded(x, widths, mode, value=0):
    for axis, pair in enumerate(widths, -len(widths)):
        constant = np.full_like(x.take([0], axis), value)
        x = np.concatenate([x, constant], axis).take(cells(x.shape[axis], *pair, mode), axis)
    return x


def adjoint(dy, shape, widths, mode):
    for axis, pair in enumerate(widths, -len(widths)):
        matrix = cells(shape[axis], *pair, mode)[:, None] == np.arange(shape[axis])
        dy = np.moveaxis(np.moveaxis(dy, axis, -1) @ matrix, -1, axis)
    return dy


@given(problems(), modes, st.sampled_from(["u1", BFLOAT16, "f4", "i8", "c16"]), layouts, generators)
def test_any_padding(backend, problem, mode, dtype, layout, random):
    (shape, widths), value = problem, 7 * (mode == "constant")
    x = random_array(random, shape, np.dtype(dtype), layout, mean=100, scale=20)
    y, expected = backend.call(ck.pad, x, widths, mode, value), padded(x, widths, mode, value)
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, expected.shape, expected.tobytes())


@given(problems(), modes, st.sampled_from(["f4", "f2", "c16"]), layouts, layouts, generators)
def test_any_gradient(backend, problem, mode, dtype, layout, dy_layout, random):
    (shape, widths), dtype = problem, np.dtype(dtype)
    x = random_array(random, shape, dtype, layout)
    dy = random_array(random, padded(x, widths, mode).shape, dtype, dy_layout)
    dx = backend.call(ck.pad_backward, dy, x, widths, mode)
    exact, terms, total = (
        adjoint(values, shape, widths, mode)
        for values in (wide(dy), np.ones(dy.shape), abs(wide(dy)))
    )
    assert_parts_within(dx, exact, sum_error(terms, dx.real.dtype) * total)


@pytest.mark.parametrize("mode", MODES)
def test_a_batch_shares_its_indices(backend, mode):
    random, widths = np.random.default_rng(0), [(2, 1), (3, 2)]
    x = random.integers(-9, 9, (8, 4, 5, 9)).astype("f2")
    dy = random.integers(-9, 9, (8, 4, 8, 14)).astype("f2")
    assert_same(backend.call(ck.pad, x, widths, mode), padded(x, widths, mode))
    dx = backend.call(ck.pad_backward, dy, x, widths, mode)
    assert_same(dx, adjoint(dy, x.shape, widths, mode))


@given(writable_layouts, generators)
def test_any_out(backend, layout, random):
    x, widths = random_array(random, (2, 4, 3, 5), np.dtype("f4"), "channels_last"), [(2, 2)] * 2
    expected = padded(x, widths, "wrap")
    y, dx = backend.put_all(laid_out(0 * expected, layout), laid_out(x, layout))
    ck.pad(backend.put(x), 2, "circular", out=y)
    ck.pad_backward(y, backend.put(x), 2, "circular", out=dx)
    assert_same(backend.get(y), expected)
    np.testing.assert_allclose(backend.get(dx), adjoint(expected, x.shape, widths, "wrap"), 1e-6)
    assert ck.pad(backend.put(x), 2).strides == laid_out(expected, "channels_last").strides


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_agrees_with_torch(torch, native, mode):
    def theirs(x):
        return torch.nn.functional.pad(x, (1, 2, 3, 0), mode)

    arrays = {"x": np.random.default_rng(0).normal(size=(2, 3, 5, 4))}
    assert_agrees_with_torch(native, ck.pad, theirs, arrays, padding=[(3, 0), (1, 2)], mode=mode)


def test_known_values(backend):
    wide_reflection = backend.call(ck.pad, np.float32([[[1, 2, 3]]]), [(1, 8)], "reflect")
    assert wide_reflection.tolist() == [[[2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]]]
    shifted = backend.call(ck.pad, np.float32([[[0, 1, 2, 3]]]), [(-3, 3)], "reflect")
    assert shifted.tolist() == [[[3, 2, 1, 0]]]


def test_values_keep_every_bit(backend):
    for x, value in (np.int64([1]), 2**62 + 1), (np.array([False]), True), (np.complex64([1]), 2j):
        y = backend.call(ck.pad, x, [(0, 1)], value=value)
        assert (y.dtype, y[1].item()) == (x.dtype, value)
    assert np.isnan(backend.call(ck.pad, np.float16([1]), [1], value=np.nan)[0])


def test_an_integer_arrays_gradient_has_the_dtype_of_dy(backend):
    y, pullback = ck.vjp(ck.pad, backend.put(np.uint8([1, 2])), [1], "edge")
    assert y.dtype == np.uint8
    assert_same(backend.call(pullback, np.float32([1, 2, 3, 4])), np.float32([3, 7]))


def test_empty(backend):
    assert backend.call(ck.pad, np.ones((1, 1, 0)), 1, value=5).tolist() == [[[5, 5]]]
    y, pullback = ck.vjp(ck.pad, backend.put(np.ones((1, 1, 2))), -1, "wrap")
    assert (y.shape, backend.get(pullback(y)).tolist()) == ((1, 1, 0), [[[0, 0]]])


BAD = [
    ({"mode": "mirror"}, ValueError, "mode must be 'constant' or .*, not 'mirror'"),
    ({"padding": 1.5}, TypeError, "padding must be an int"),
    ({"padding": [(1, 2, 3)]}, ValueError, r"padding must have one int or \(low, high\) pair"),
    ({"padding": [1] * 4}, ValueError, r"padding has 4 entries, .* x has shape \(1, 1, 3\)"),
    ({"x": np.ones((3, 3))}, ValueError, r"an int pads the axes after N and C, .* as in \[1, 1\]"),
    ({"padding": -2}, ValueError, r"padding \(-2, -2\) crops more than 3 cells"),
    ({"padding": 2**40}, ValueError, "the result has shape"),
    ({"padding": [(2**70, -(2**70))]}, ValueError, ".* must not exceed"),
    ({"x": np.ones((0, 2**9, 1)), "padding": 2**59}, ValueError, "the result has shape"),
    ({"x": np.ones((1, 1, 0)), "mode": "wrap"}, ValueError, "an axis of 0 cells has none"),
    ({"mode": "edge", "value": 1}, ValueError, "'edge' takes no value"),
    ({"value": 1j}, TypeError, "value must be a real number"),
    ({"x": np.ones((1, 1, 3), "u1"), "value": -1}, ValueError, "value must fit uint8, but got -1"),
    ({"x": np.ones((1, 1, 3), "u1"), "value": 0.5}, ValueError, "value must fit uint8"),
    ({"x": np.ones((1, 1, 3), "f2"), "value": 1e9}, ValueError, "value must fit float16"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[b[2] for b in BAD])
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"pad: {message}"):
        ck.pad(**{"x": np.ones((1, 1, 3)), "padding": 1} | changes)


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((1025, 4, 1024, 1024), np.float16)
    x[-1] = 1
    y, pullback = ck.vjp(ck.pad, x, 1, "wrap")
    assert (y[-1] == 1).all()
    assert float(pullback(y)[-1].sum(dtype="f8")) == 4 * 1026**2
