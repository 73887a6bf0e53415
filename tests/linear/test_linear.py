import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.linear.oracle import check_linear, layer
from tests.support.arrays import FLOATS, floats, generators, laid_out, layouts, writable_layouts
from tests.support.calls import RRELU
from tests.support.cases import BF16, F16, F32, F64
from tests.support.compare import assert_same
from tests.support.peer import assert_agrees_with_torch

sizes = st.sampled_from([0, 1, 3, 8, 19, 40, 130])
rows = st.lists(st.sampled_from([0, 1, 2, 5, 9]), max_size=3)
activations = st.sampled_from([None, "relu", "gelu", "silu", "relu6", "tanh", RRELU])
absent = st.sets(st.sampled_from(["bias", "residual"]))


@given(rows, sizes, sizes, floats, st.booleans(), layouts, activations, absent, generators)
def test_any_call(native, rows, inputs, outputs, dtype, is_mixed, layout, mode, absent, random):
    parameters = F32 if is_mixed and dtype.itemsize == 2 else dtype
    arrays, dy = layer(random, rows, inputs, outputs, dtype, parameters, layout)
    check_linear(native, {n: a for n, a in arrays.items() if n not in absent}, dy, mode)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_dtype(backend, dtype):
    check_linear(backend, *layer(np.random.default_rng(0), (3, 5), 16, 24, dtype), "gelu")


@pytest.mark.parametrize("mode", [None, "relu", "relu6", RRELU], ids=str)
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [((3, 5), 16, 24), ((), 7, 9), ((0,), 8, 8)]
)
def test_each_kind_of_activation(backend, mode, rows, inputs, outputs):
    check_linear(backend, *layer(np.random.default_rng(0), rows, inputs, outputs, F16), mode)


@pytest.mark.parametrize("layout", ["transposed", "fortran", "stepped", "offset", "broadcast"])
def test_views(backend, layout):
    arrays, dy = layer(np.random.default_rng(0), (3, 5), 16, 24, F16, layout=layout)
    check_linear(backend, arrays, dy, "gelu")


@pytest.mark.parametrize("mode", [None, "gelu"])
def test_float32_parameters_are_rounded_and_their_gradients_are_not(backend, mode):
    arrays, dy = layer(np.random.default_rng(0), (3, 5), 16, 24, BF16, F32)
    y, gradients = check_linear(backend, arrays, dy, mode)
    assert (gradients["w"] != gradients["w"].astype(BF16)).any()
    rounded = arrays | {"w": arrays["w"].astype(BF16)}
    assert_same(check_linear(backend, rounded, dy, mode)[0], y)


@given(writable_layouts, generators)
def test_any_out(backend, layout, random):
    arrays, dy = layer(random, (3, 5), 16, 24, F16)
    placed = {name: backend.put(array) for name, array in arrays.items()}
    expected, expected_pullback = ck.vjp(ck.linear, **placed, activation="gelu")
    out = backend.put(laid_out(np.zeros_like(dy), layout))
    y, pullback = ck.vjp(ck.linear, **placed, activation="gelu", out=out)
    assert y is out
    assert_same(backend.get(out), backend.get(expected))
    assert_same(backend.call(pullback, dy)[0], backend.call(expected_pullback, dy)[0])


def test_out_may_be_the_residual(backend):
    arrays, _ = layer(np.random.default_rng(0), (3, 5), 16, 24, F16)
    placed = {name: backend.put(array) for name, array in arrays.items()}
    expected = backend.get(ck.linear(**placed))
    assert_same(backend.get(ck.linear(**placed, out=placed["residual"])), expected)


@pytest.mark.parametrize("mode", ["relu", "gelu"])
@pytest.mark.parametrize("wrt", ["x", "w", "bias", "residual"])
def test_backward_gives_each_gradient_alone(backend, mode, wrt):
    arrays, dy = layer(np.random.default_rng(0), (3, 5), 16, 24, F16)
    placed = {name: backend.put(array) for name, array in arrays.items()}
    _, expected = check_linear(backend, arrays, dy, mode)
    found = ck.linear_backward(backend.put(dy), **placed, activation=mode, wrt=wrt)._asdict()
    assert [name for name, gradient in found.items() if gradient is not None] == [f"d{wrt}"]
    assert_same(backend.get(found[f"d{wrt}"]), expected[wrt])


def test_the_tuple_has_a_fourth_field_only_with_a_residual():
    x = np.ones((1, 1))
    assert ck.linear_backward(x, x, x)._fields == ("dx", "dw", "dbias")
    assert ck.linear_backward(x, x, x, residual=x, wrt="x")._fields[3:] == ("dresidual",)


@pytest.mark.parametrize("mode", ["relu", "relu6"])
def test_where_the_activation_is_flat_the_gradient_is_0_whatever_dy_holds(backend, mode):
    x, w, z = backend.put_all(np.zeros((1, 8), F16), np.ones((8, 8), F16), np.full((1, 8), -1, F16))
    _, pullback = ck.vjp(ck.linear, x, w, activation=mode, residual=z)
    dx, _, _, dresidual = backend.call(pullback, np.full((1, 8), np.inf, F16))
    assert not dx.any()
    assert not dresidual.any()


def test_a_slope_that_underflows_keeps_a_nan_in_dy(backend):
    x, w, z = backend.put_all(np.zeros((1, 8), F16), np.ones((8, 8), F16), np.full((1, 8), -9, F16))
    _, pullback = ck.vjp(ck.linear, x, w, activation="gelu", residual=z)
    assert np.isnan(backend.call(pullback, np.full((1, 8), np.nan, F16))[3]).all()


def test_the_saved_slope_of_the_tanh_gelu_at_every_size(backend):
    sizes = [*np.linspace(-12, 12, 97), 300, -300, 6e4, -6e4, np.inf, -np.inf, np.nan]
    x, options = np.array(sizes, F16)[:, None], {"approximate": "tanh"}
    arrays = backend.put_all(x, np.ones((1, 1), F16))
    _, pullback = ck.vjp(ck.linear, *arrays, activation=("gelu", options))
    dx = backend.get(pullback(backend.put(np.ones_like(x)), wrt="x").dx)
    expected = ck.gelu_backward(np.ones(x.shape), x.astype(float), **options)
    np.testing.assert_allclose(dx, expected, 2**-10, 4e-6)


def test_no_inputs_give_the_bias(backend):
    y = backend.call(ck.linear, np.ones((2, 0), F32), np.ones((2, 0), F32), np.float32([5, 7]))
    assert_same(y, np.float32([[5, 7], [5, 7]]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.ones((2, 5))}, ValueError, r"\(2, 5\), but w of shape \(4, 3\) needs 3 features"),
        ({"x": np.ones(())}, ValueError, r"x has shape \(\), but w"),
        ({"w": np.ones(3)}, ValueError, r"w must have 2 axes \(out, in\), but has shape \(3,\)"),
        ({"bias": np.ones(3)}, ValueError, r"bias has shape \(3,\), but the 4 output features"),
        ({"residual": np.ones(4)}, ValueError, r"shape \(4,\), but the result has shape \(2, 4\)"),
        ({"w": np.ones((4, 3), F32)}, TypeError, "w is float32, but x is float64"),
        ({"x": np.ones((2, 3), "D")}, TypeError, "x must be float16"),
        ({"activation": "gelo"}, ValueError, "activation must be one of"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        ck.linear(**{"x": np.ones((2, 3)), "w": np.ones((4, 3))} | changes)


def test_agrees_with_torch(native, torch):
    def theirs(x, w, bias, residual):
        return torch.nn.functional.gelu(torch.nn.functional.linear(x, w, bias) + residual)

    arrays, _ = layer(np.random.default_rng(0), (2, 5), 7, 9, F64)
    assert_agrees_with_torch(native, ck.linear, theirs, arrays, activation="gelu")
