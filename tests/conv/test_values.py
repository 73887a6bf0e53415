import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import (
    ALGOS,
    DTYPES,
    Axis,
    Layer,
    assert_bias_gradient,
    assert_product,
    check,
    check_tiny_operands,
    check_transpose,
    layers,
    random_array,
    results,
    wide,
)
from tests.support.arrays import FLOATS, generators, laid_out, layouts, writable_layouts
from tests.support.compare import assert_accurate_overall, assert_same, relative_error

F32, F64, F16, _ = FLOATS
INF, NAN = np.inf, np.nan
algos, dtypes = st.sampled_from(ALGOS), st.sampled_from(DTYPES)
orders = st.sampled_from(["contiguous", "channels_last"])
SQUARE = Axis(6, 3, 1, 1, 1), Axis(8, 3, 1, 1, 1)


def bias_for(random, array):
    return random_array(random, array.shape[1:2], array.dtype)


@pytest.mark.parametrize("algo", ALGOS)
@given(layers(), dtypes, orders, generators)
def test_any_geometry(backend, algo, layer, dtype, order, random):
    x, w, dy = layer.arrays(random, dtype, [order] * 3)
    check(backend, layer, x, w, dy, bias_for(random, dy), algo=algo)


@given(layers(), dtypes, orders, algos, generators)
def test_any_transposed_geometry(backend, layer, dtype, order, algo, random):
    dy, w, x = layer.arrays(random, dtype, [order] * 3)
    check_transpose(backend, layer, dy, w, x, bias_for(random, dy), algo=algo)


@given(layers(channels=(1, 1, 1, 2), groups=(4, 1, 6, 16)), dtypes, orders, generators)
def test_any_depthwise_geometry(device, layer, dtype, order, random):
    x, w, dy = layer.arrays(random, dtype, [order] * 3)
    check(device, layer, x, w, dy, bias_for(random, dy))


@given(layers(channels=(1, 3, 4), groups=(1,)), st.sampled_from([2, 4, 5]), st.data(), generators)
def test_any_patches(backend, layer, n, data, random):
    """Windows that start and end at multiples of n pixels, which the GPU folds into channels."""
    size, window, stride, low, high, *_ = layer.axes[-1]
    spare = data.draw(st.sampled_from([0, 0, 1]))
    last = Axis(n * size + spare, n * window, n * stride, n * low, n * high)
    layer = layer._replace(axes=(*layer.axes[:-1], last), out_channels=9)
    x, w, dy = layer.arrays(random, data.draw(st.sampled_from([F16, F32])), [data.draw(orders)] * 3)
    check(backend, layer, x, w, dy, bias_for(random, dy))
    check_transpose(backend, layer, x, w, dy, bias_for(random, x))


KINDS = {
    "gemm": (Layer(SQUARE, 16, 8), "auto"),
    "pointwise": (Layer((Axis(2, 1), Axis(4, 1)), 12, 8), "auto"),
    "depthwise": (Layer(SQUARE, 1, 1, 4), "auto"),
    "direct": (Layer(SQUARE, 2, 3, 2), "direct"),
}
kinds = st.sampled_from(list(KINDS.values()))


@given(kinds, st.sampled_from([F32, np.dtype("F")]), st.tuples(*[layouts] * 4), generators)
def test_any_view(backend, kind, dtype, views, random):
    (layer, algo), (*views, bias_view) = kind, views
    x, w, dy = layer.arrays(random, dtype, views)
    check(backend, layer, x, w, dy, random_array(random, w.shape[:1], dtype, bias_view), algo=algo)


@given(kinds, st.sampled_from([F32, np.dtype("F")]), orders, writable_layouts, generators)
def test_any_out(backend, kind, dtype, order, layout, random):
    layer, algo = kind
    x, w, dy = layer.arrays(random, dtype, [order] * 3)
    options = layer.options | {"algo": algo}

    def written(function, shape, *arguments, **options):
        out = backend.put(random_array(random, shape, dtype, layout))
        arguments = [backend.put(a) if isinstance(a, np.ndarray) else a for a in arguments]
        assert function(*arguments, **options, out=out) is out
        return backend.get(out)

    assert_product(written(ck.conv, dy.shape, x, w, **options), layer.forward, x, w)
    assert_product(written(ck.conv_transpose, x.shape, dy, w, **options), layer.transpose, dy, w)
    dx = written(ck.conv_backward_input, x.shape, dy, w, x.shape, **options)
    assert_product(dx, layer.transpose, dy, w.conj())
    dw = written(ck.conv_backward_weight, w.shape, dy, x, w.shape, **options)
    assert_product(dw, layer.weights, x.conj(), dy)
    assert_bias_gradient(written(ck.conv_backward_bias, w.shape[:1], dy), dy)


@pytest.mark.parametrize("layer", [Layer(SQUARE, 16, 16), Layer(SQUARE, 1, 1, 4)], ids=str)
def test_out_may_be_an_input(backend, layer):
    x, w, dy = layer.arrays(np.random.default_rng(0), F32)
    y = backend.put(x)
    _, pullback = ck.vjp(ck.conv, y, backend.put(w), **layer.options, out=y)
    assert_product(backend.get(y), layer.forward, x, w)
    assert_product(backend.call(pullback, dy)[1], layer.weights, x, dy)


@given(layers(), algos, st.sampled_from("dD"), generators)
def test_both_gradients_are_adjoints(backend, layer, algo, dtype, random):
    x, w, dy = layer.arrays(random, np.dtype(dtype))
    options = layer.options | {"algo": algo}
    y = backend.call(ck.conv, x, w, **options)
    dx = backend.call(ck.conv_backward_input, dy, w, x.shape, **options)
    dw = backend.call(ck.conv_backward_weight, dy, x, w.shape, **options)
    allowed = 1e-14 * np.linalg.norm(dy.ravel()) * np.linalg.norm(y.ravel())
    assert abs(np.vdot(dx, x) - np.vdot(dy, y)) <= allowed
    assert abs(np.vdot(dw, w) - np.vdot(dy, y)) <= allowed


@pytest.mark.parametrize("algo", ALGOS)
def test_nnlib_vectors(backend, vectors, algo):
    cases = json.loads((vectors / "nnlib.json").read_text())
    cases = [case for case in cases if case["function"].startswith("conv")]
    assert len(cases) >= 46
    for case in cases:
        function, arrays = getattr(ck, case["function"]), map(np.array, case["arrays"])
        got = backend.call(function, *arrays, **case["kwargs"], algo=algo)
        np.testing.assert_allclose(got, case["expected"], case["rtol"], case["atol"], case["id"])


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_scenario_of_cuda_jl(backend, rank, algo):
    """NNlib's default is true convolution, and its `flipkernel` undoes that."""
    random = np.random.default_rng(rank)
    for stride, dilation, flip in (1, 1, True), (1, 2, True), (1, 1, False), (2, 1, True):
        layer = Layer((Axis(8, 2, stride, dilation=dilation),) * rank, 3, 4, images=1, flip=flip)
        x, w, dy = (random.random(shape) for shape in layer.shapes)
        dx, dw, y = backend.put_all(*(np.full(shape, NAN) for shape in layer.shapes))
        options = {"stride": stride, "dilation": dilation, "flip": flip, "algo": algo}
        ck.conv(*backend.put_all(x, w), **options, out=y)
        ck.conv_backward_input(*backend.put_all(dy, w), x.shape, **options, out=dx)
        ck.conv_backward_weight(*backend.put_all(dy, x), w.shape, **options, out=dw)
        assert_product(backend.get(y), layer.forward, x, w)
        assert_product(backend.get(dx), layer.transpose, dy, w)
        assert_product(backend.get(dw), layer.weights, x, dy)


@pytest.mark.parametrize("algo", ALGOS)
def test_by_hand(backend, algo):
    x, w = np.float32([[[1, 2, 3, 4, 5]]]), np.float32([[[1, 2]]])
    for flip, y in (False, [5, 8, 11, 14]), (True, [4, 7, 10, 13]):
        assert_same(backend.call(ck.conv, x, w, flip=flip, algo=algo), np.float32([[y]]))


@pytest.mark.parametrize(("layer", "algo"), KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("dtype", [F32, np.dtype("F")], ids=str)
def test_results_have_their_arguments_layouts(backend, layer, algo, dtype):
    for image, weights in product(["contiguous", "channels_last"], repeat=2):
        x, w, dy = layer.arrays(np.random.default_rng(0), dtype, [image, weights, image])
        y, pullback = ck.vjp(ck.conv, *backend.put_all(x, w), **layer.options, algo=algo)
        for got, like in zip((*pullback(backend.put(dy))[:2], y), (x, w, dy), strict=True):
            telling = np.array(like.shape) > 1
            assert (np.equal(got.strides, like.strides) | ~telling).all()


@pytest.mark.parametrize("shape", [(2, 1, 4, 5), (2, 3, 1, 5), (1, 3, 1, 1)], ids=str)
def test_axes_of_length_1_do_not_hide_the_layout(backend, shape):
    w = backend.put(np.ones((4, shape[1], 1, 1)))
    for layout in "contiguous", "channels_last":
        y = ck.conv(backend.put(laid_out(np.ones(shape), layout)), w, padding=1)
        assert y.strides == laid_out(np.ones(y.shape), layout).strides


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
@pytest.mark.parametrize("channels", [(1, 1, 4), (3, 24, 2)], ids=str)
def test_nan_and_infinity_reach_only_what_depends_on_them(backend, algo, dtype, channels):
    # The last row and column are in no window, and the tiles reach past the outputs.
    layer = Layer((Axis(12, 3, 2), Axis(24, 3, 2)), *channels)
    x, w, dy = layer.arrays(np.random.default_rng(0), dtype)
    x[0, 0, [10, 11, 3], [22, 0, 23]], x[1, -1, 4, 4] = [INF, NAN, -INF], NAN
    y, _, dw, _ = results(backend, ck.conv, x, w, None, dy, **layer.options, algo=algo)
    assert np.isinf(y).any() and np.isinf(dw).any()  # noqa: PT018
    with np.errstate(invalid="ignore"):
        assert_product(y, layer.forward, x, w)
        assert_product(dw, layer.weights, x, dy)
        dy[0, 0, 0, 0], dy[1, -1, -1, -1] = INF, NAN
        dx = backend.call(ck.conv_backward_input, dy, w, x.shape, **layer.options, algo=algo)
        assert_product(dx, layer.transpose, dy, w)


@pytest.mark.parametrize("algo", ["direct", "implicit_gemm"])
@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
def test_long_sums_of_one_sign(backend, algo, dtype):
    """Tensor cores round toward zero, which shows here."""
    random = np.random.default_rng(0)
    for layer in Layer((Axis(3, 3),), 2048, 2, images=1), Layer((Axis(20000, 1),), 2, 2):
        x, w, dy = layer.arrays(random, dtype, mean=0.5, scale=0.1)
        y, _, dw = check(backend, layer, x, w, dy, algo=algo)
        assert_accurate_overall(y, layer.forward(wide(x), wide(w)))
        assert_accurate_overall(dw, layer.weights(wide(x), wide(dy)))


def test_tf32_is_used_only_when_allowed(device):
    layer = Layer(SQUARE, 16, 16)
    x, w, dy = layer.arrays(np.random.default_rng(0), F32)
    exact = check(device, layer, *map(wide, (x, w, dy)))
    for tf32, least, most in (False, 0, 3e-7), (True, 1e-5, 1e-3):
        for got, expected in zip(check(device, layer, x, w, dy, tf32=tf32), exact, strict=True):
            assert least < relative_error(got, expected) < most


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("big", [2**20, 2**40])
def test_padding_and_strides_far_larger_than_the_image(backend, algo, big):
    for rank in 1, 3:
        layer = Layer((Axis(2, 2, big, big, big, big + 1),) * rank, 2, 8, images=1)
        check(backend, layer, *layer.arrays(np.random.default_rng(0), F32), algo=algo)


@pytest.mark.parametrize("algo", ALGOS)
def test_output_padding_beyond_the_stride(backend, algo):
    x, w = np.float32([[[1, 10]]]), np.float32([[[1, 2]]])
    options = {"dilation": 3, "output_padding": 2, "padding": [(0, 1)], "algo": algo}
    y, dx, dw, _ = results(
        backend, ck.conv_transpose, x, w, None, np.ones((1, 1, 6), F32), **options
    )
    assert (y.tolist(), dx.tolist()) == ([[[1, 10, 0, 2, 20, 0]]], [[[3, 3]]])
    assert dw.tolist() == [[[11, 11]]]


TINY = {
    "gemm": (Layer(SQUARE, 24, 16), "implicit_gemm"),
    "direct": (Layer(SQUARE, 3, 4), "direct"),
    "depthwise": (Layer(SQUARE, 1, 1, groups=64), "auto"),
}


@pytest.mark.parametrize("name", TINY)
def test_operands_near_the_smallest_float32(backend, name):
    check_tiny_operands(backend, *TINY[name])


@pytest.mark.parametrize(
    "axes",
    [
        (Axis(1601, 3, 1, 128, 128, 128),),
        (Axis(1601, 3, 1, 700, 0, 700),),
        (Axis(301, 3, 2, 100, 50, 101), Axis(8, 1)),
    ],
    ids=["row", "wider row", "column"],
)
def test_a_widely_dilated_window(backend, axes):
    layer = Layer(axes, 1, 1, groups=2, images=1)
    check(backend, layer, *layer.arrays(np.random.default_rng(0), F32))
