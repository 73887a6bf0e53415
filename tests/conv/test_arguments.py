import numpy as np
import pytest

import cupy_kernels as ck
from tests.conv.oracle import ALGOS, Axis, Layer, results
from tests.support.compare import assert_same

X, W = (2, 4, 5, 6), (6, 4, 3, 3)
BAD = [
    ((4, 5), (6, 4), {}, ValueError, r"x must have 3, 4 or 5 axes .* \(4, 5\)"),
    (X, (6, 4, 3), {}, ValueError, r"w must have 4 axes like x .* but has shape \(6, 4, 3\)"),
    (X, (6, 3, 3, 3), {}, ValueError, r"x has 4 channels, but w .* with groups=1 needs 3"),
    (X, W, {"groups": 2}, ValueError, r"x has 4 channels, but w .* with groups=2 needs 8"),
    (X, (6, 1, 3, 3), {"groups": 3}, ValueError, "groups=3 does not divide the 4 channels of x"),
    (X, (6, 1, 3, 3), {"groups": 4}, ValueError, "groups=4 does not divide the 6 channels of w"),
    (X, W, {"groups": 0}, ValueError, "groups must be positive, but is 0"),
    (X, W, {"groups": 1.0}, TypeError, "groups must be an int, not 1.0"),
    (X, (6, 4, 0, 3), {}, ValueError, r"the kernel must not be empty, .* \(6, 4, 0, 3\)"),
    (X, (6, 4, 3, 9), {"padding": 1}, ValueError, "kernel spans 9 cells of axis 3, .* has 8 with"),
    (X, W, {"dilation": 3}, ValueError, "kernel spans 7 cells of axis 2, but that has 5"),
    (X, W, {"stride": (1, 2, 3)}, ValueError, "stride must be a positive int or 2 of them"),
    (X, W, {"padding": "half"}, ValueError, "padding must be .*'full', not 'half'"),
    (X, W, {"algo": "winograd"}, ValueError, "algo must be 'auto' or .*, not 'winograd'"),
    (X, W, {"flip": "yes"}, TypeError, "flip must be True or False, not 'yes'"),
    (X, W, {"tf32": None}, TypeError, "tf32 must be True or False, not None"),
]


@pytest.mark.parametrize(("x", "w", "options", "error", "message"), BAD, ids=[b[4] for b in BAD])
def test_bad_geometry(x, w, options, error, message):
    x, w, dy = np.ones(x), np.ones(w), np.ones((2, 6, 3, 4))
    for function, arguments in [
        (ck.conv, (x, w)),
        (ck.conv_backward, (dy, x, w)),
        (ck.conv_backward_input, (dy, w, x.shape)),
        (ck.conv_backward_weight, (dy, x, w.shape)),
    ]:
        with pytest.raises(error, match=f"{function.__name__}: .*{message}"):
            function(*arguments, **options)


BAD_TRANSPOSES = [
    (X, W, {}, ValueError, r"x has 4 channels, but w of shape \(6, 4, 3, 3\) .* needs 6"),
    (X, (4, 1, 3, 3), {"padding": "same"}, ValueError, "padding must be 'valid', not 'same'"),
    (X, (4, 1, 2, 2), {"padding": 3}, ValueError, r"\(3, 3\) leaves none of the 6 cells of axis 2"),
    (X, (4, 1, 3, 3), {"output_padding": 1}, ValueError, r"below the stride \(1\) .* but is 1"),
    (X, (4, 1, 3, 3), {"output_padding": -1}, ValueError, "must be at least 0 .* but is -1"),
    (X, (4, 1, 3, 3), {"output_padding": [0]}, ValueError, r"must have 2 ints, but is \[0\]"),
    (X, (4, 1, 3, 3), {"output_padding": 0.0}, TypeError, "must be an int or 2 ints, not 0.0"),
    (X, (4, 1, 3, 3), {"stride": 2**62}, ValueError, f"but the limit is {2**60}"),
    ((2, 4, 0), (4, 1, 3), {}, ValueError, r"every spatial axis needs a cell.* \(2, 4, 0\)"),
]


@pytest.mark.parametrize(
    ("x", "w", "options", "error", "message"), BAD_TRANSPOSES, ids=[b[4] for b in BAD_TRANSPOSES]
)
def test_bad_transposes(x, w, options, error, message):
    with pytest.raises(error, match=f"conv_transpose: .*{message}"):
        ck.conv_transpose(np.ones(x), np.ones(w), **options)


def test_bad_arrays_write_nothing(backend):
    x, w, dy = backend.put_all(np.ones(X), np.ones(W), np.ones((2, 6, 3, 4)))
    z, single = backend.put_all(np.ones((1, 1, 1), complex), np.ones(W, np.float32))
    for error, message, call in [
        (ValueError, r"bias has shape \(2, 4, 5, 6\), but the 6", lambda: ck.conv(x, w, x, out=dy)),
        (TypeError, "w is float32, but x is float64", lambda: ck.conv(x, single, out=dy)),
        (ValueError, "activation must be one of", lambda: ck.conv(x, w, activation="", out=dy)),
        (ValueError, "complex128 takes no activation", lambda: ck.conv(z, z, activation="relu")),
        (ValueError, r"out has shape \(2, 6, 3, 4\)", lambda: ck.conv(x, w, padding=1, out=dy)),
        (ValueError, "dy has shape", lambda: ck.conv_backward(x, x, w)),
        (ValueError, "wrt names bias, but", lambda: ck.conv_backward(dy, x, w, wrt="bias")),
        (ValueError, "but with x_shape", lambda: ck.conv_backward_input(dy, w, (2, 4, 5, 7))),
        (ValueError, "but with w_shape", lambda: ck.conv_backward_weight(dy, x, (6, 4, 3, 2))),
        (TypeError, "x_shape must be a sequence", lambda: ck.conv_backward_input(dy, w, 5)),
        (TypeError, "w_shape must be a sequence", lambda: ck.conv_backward_weight(dy, x, w)),
        (ValueError, "must not be negative", lambda: ck.conv_backward_input(dy, w, (-2, 4, 5, 6))),
        (ValueError, "dy must have 3, 4 or 5 axes", lambda: ck.conv_backward_bias(dy[0, 0])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert (backend.get(dy) == 1).all()


def test_same_padding_and_ways_to_write_sizes():
    x, w, _ = Layer((Axis(6, 2), Axis(7, 3)), 2, 2).arrays(np.random.default_rng(0), "d")
    expected = ck.conv(x, w, stride=(1, 2), padding=[(0, 1), (1, 1)])
    assert expected.shape[2:] == (6, 4)
    assert_same(ck.conv(x, w, stride=np.array([1, 2]), padding="same", groups=np.int8(1)), expected)
    dx = ck.conv_backward_input(expected, w, np.array(x.shape), stride=[1, 2], padding="same")
    assert_same(dx, ck.conv_backward(expected, x, w, stride=(1, 2), padding="same").dx)


def test_integers_take_the_float_type(backend):
    y = backend.call(ck.conv, np.uint8([[[1, 2, 3]]]), np.float16([[[0.5, 1]]]), np.array([True]))
    assert_same(y, np.float16([[[3.5, 5]]]))


def test_wrt_skips_the_other_work(device, launches):
    layer = Layer((Axis(8, 3),), 16, 16)
    x, w, dy = device.put_all(*layer.arrays(np.random.default_rng(0), np.float32))
    for name, products in ("x", 1), ("w", 1), ("bias", 0):
        launches.clear()
        gradients = ck.conv_backward(dy, x, w, w[:, 0, 0], wrt=name)._asdict()
        assert [key for key, value in gradients.items() if value is not None] == [f"d{name}"]
        assert sum("implicit_gemm" in kernel for kernel in launches) == products


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("dtype", "fF")
@pytest.mark.parametrize(
    ("x", "w", "y"),
    [
        ((0, 2, 4), (3, 2, 2), (0, 3, 5)),
        ((2, 0, 4), (3, 0, 2), (2, 3, 5)),
        ((2, 2, 4), (0, 2, 2), (2, 0, 5)),
        ((2, 2, 0), (3, 2, 2), (2, 3, 1)),
    ],
)
def test_empty(backend, algo, dtype, x, w, y):
    x, w, dy = (np.ones(shape, dtype) for shape in (x, w, y))
    bias = np.arange(len(w)).astype(dtype)
    got = results(backend, ck.conv, x, w, bias, dy, padding=1, algo=algo)
    expected = dy * bias[:, None], 0 * x, 0 * w, dy.sum((0, 2))
    for values, exact in zip(got, expected, strict=True):
        np.testing.assert_array_equal(values, exact, strict=True)


def test_a_replay_takes_new_arrays(device):
    random = np.random.default_rng(0)
    for layer in Layer((Axis(9, 3, 2),), 9, 9, flip=True), Layer((Axis(9, 3),), 1, 1, 3, flip=True):
        for dtype in "ffFF":
            x, w, dy = layer.arrays(random, np.dtype(dtype))
            options = layer.options | {"activation": "relu" if dtype == "f" else None}
            got = results(device, ck.conv, x, w, w[:, 0, 0], dy, **options)
            y, pullback = ck.vjp(ck.conv, x, w, w[:, 0, 0], **options)
            for values, expected in zip(got, (y, *pullback(dy)), strict=True):
                np.testing.assert_allclose(values, expected, atol=1e-5)
