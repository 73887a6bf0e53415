"""Bad arguments get a clear error, and nothing is launched or written."""

import numpy as np
import pytest

import cupy_kernels as ck

X = np.float32([[1, -2, 3], [4, 5, -6]])
Z = X.astype(np.complex64)
SEED = {"training": True}

BAD_CALLS = [
    (ck.celu, (X, 0), {}, ValueError, "alpha must have a magnitude from .* but got 0"),
    (ck.celu_backward, (X, X, 1e-44), {}, ValueError, "alpha must have a magnitude"),
    (ck.elu, (X, np.nan), {}, ValueError, "alpha must be finite in float32, not nan"),
    (ck.elu, (X, 1e300), {}, ValueError, r"alpha must be finite in float32, not 1e\+300"),
    (ck.selu, (X, 1, 0), {}, ValueError, "scale must not be 0"),
    (ck.leaky_relu, (X, "a"), {}, TypeError, "negative_slope must be a real number, not 'a'"),
    (ck.leaky_relu, (X, X), {}, TypeError, "negative_slope must be a real number"),
    (ck.softshrink, (X, -1), {}, ValueError, "lambd must not be negative, but got -1"),
    (ck.hardtanh, (X, 2, 1), {}, ValueError, "min_val must not be above max_val, but got 2 and 1"),
    (ck.hardtanh, (X, np.nan), {}, ValueError, "min_val must be a number, not nan"),
    (ck.gelu, (X, "erf"), {}, ValueError, "approximate must be 'none' or 'tanh', not 'erf'"),
    (ck.rrelu, (X, 0.5, 0.25), {}, ValueError, "lower must not be above upper, but got 0.5 and"),
    (ck.rrelu, (X,), {"training": "yes"}, TypeError, "training must be True or False"),
    (ck.rrelu, (X,), SEED | {"seed": -1}, ValueError, "seed must be from 0 to"),
    (ck.rrelu, (X,), SEED | {"seed": 2**64}, ValueError, "seed must be from 0 to"),
    (ck.rrelu, (X,), SEED | {"seed": 1.0}, TypeError, "seed must be an int or a uint64 array"),
    (ck.rrelu, (X,), SEED | {"seed": np.ones(1, int)}, TypeError, "a seed array must be uint64"),
    (ck.rrelu, (X,), SEED | {"seed": np.uint64([1, 2])}, ValueError, "a seed array must have one"),
    (ck.rrelu_backward, (X, X), SEED, ValueError, "seed must be that of the forward pass"),
    (ck.relu, (Z,), {}, TypeError, "x must be float16, .* not complex64"),
    (ck.relu_backward, (X[:1], X), {}, ValueError, r"dy has shape \(1, 3\), but the result has"),
    (ck.relu_backward, (X.astype(float), X), {}, TypeError, "dy is float64, but x is float32"),
    (ck.relu_backward, (X,), {}, TypeError, "takes x or y=, but got neither"),
    (ck.tanh_backward, (X, X), {"y": X}, TypeError, "takes x or y=, but got both"),
    (ck.elu_backward, (X,), {"y": X, "alpha": -1}, ValueError, "with y=, alpha must not be neg"),
    (ck.selu_backward, (X,), {"y": X, "scale": -1}, ValueError, "with y=, scale must be positive"),
    (ck.activation, (X, "rellu"), {}, ValueError, "mode must be one of celu, .* but got 'rellu'"),
    (ck.activation, (X, ck.relu), {}, TypeError, "mode must be a name or a .* pair"),
    (ck.activation, (X, ("elu", 2)), {}, TypeError, "mode must be a name or a .* pair"),
    (ck.activation, (X, ("elu", {"a": 1})), {}, ValueError, r"mode 'elu' takes alpha, but got \["),
    (ck.activation, (X, ("relu6", {"ceiling": 1})), {}, ValueError, "mode 'relu6' takes no param"),
    (ck.activation, (X, ("celu", {"alpha": 0})), {}, ValueError, "alpha must have a magnitude"),
    (ck.activation, (X, ("clipped_relu", {"ceiling": -1})), {}, ValueError, "ceiling must not be"),
    (ck.activation, (X, "relu"), {"beta": 1, "out": None}, ValueError, "a beta other than 0 needs"),
    (ck.activation_backward, (X, X, "relu"), {"beta": 1, "out": None}, ValueError, "a beta other"),
    (ck.complex_exp, (X,), {}, ValueError, r"a real z must hold pairs .* shape \(2, 3\)"),
    (ck.complex_exp, (Z,), {}, TypeError, "out is float32, but the result is complex64"),
    (ck.complex_pow, (Z, [2]), {}, TypeError, r"p must be a number, not \[2\]"),
    (ck.exp_log_pow, (Z, complex(1, np.inf)), {}, ValueError, "p must be finite"),
    (ck.complex_log_backward, (X, Z), {}, TypeError, "dy is float32, but z is complex64"),
]


@pytest.mark.parametrize(("function", "args", "keywords", "error", "message"), BAD_CALLS)
def test_bad_calls(backend, launches, function, args, keywords, error, message):
    def placed(value):
        return backend.put(value) if isinstance(value, np.ndarray) else value

    out = backend.put(X)
    keywords = {"out": out} | {name: placed(value) for name, value in keywords.items()}
    with pytest.raises(error, match=f"^{function.__name__}: {message}"):
        function(*map(placed, args), **keywords)
    assert not launches
    assert (backend.get(out) == X).all()


@pytest.mark.parametrize(
    ("dest", "src", "error", "message"),
    [
        (
            X,
            X[:, :2],
            ValueError,
            r"src has shape \(2, 2\), which does not broadcast to .*\(2, 3\)",
        ),
        (X[0], X, ValueError, "src has shape"),
        (X[:1], X, ValueError, "src has shape"),
        (X, X.astype(float), TypeError, "dest is float32, but src is float64"),
        (X.astype(int), X, TypeError, "dest is int64, but the result is float32"),
        (np.broadcast_to(X[0], (2, 3)), X, ValueError, "dest must give each element its own"),
    ],
)
def test_bad_add_tensor(backend, dest, src, error, message):
    placed = backend.put(dest)
    with pytest.raises(error, match=f"^add_tensor: {message}"):
        ck.add_tensor(placed, backend.put(src))
    assert (backend.get(placed) == dest).all()


def test_a_pullback_checks_wrt_and_takes_out(backend):
    x, out = backend.put_all(X, X)
    _, pullback = ck.vjp(ck.leaky_relu, x=x, negative_slope=2)
    with pytest.raises(ValueError, match=r"leaky_relu_backward: wrt must name some of \('x',\)"):
        pullback(x, wrt="y")
    assert pullback(x, wrt="x", out=out) is out
    assert backend.get(out).tolist() == [[1, -4, 3], [4, 5, -12]]


def test_dest_must_be_an_array():
    with pytest.raises(TypeError, match="add_tensor: dest must be a NumPy array, not list"):
        ck.add_tensor([1.0], [1.0])


def test_a_seed_array_must_be_where_x_is(device):
    with pytest.raises(TypeError, match="rrelu: seed is a NumPy array, but x is a CuPy array"):
        ck.rrelu(device.put(X), training=True, seed=np.uint64([1]))
