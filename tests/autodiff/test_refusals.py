"""A gradient is right, or the call raises."""

import copy
import importlib
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._core.traced import Traced

WAY_OUT = "custom_vjp"
SUBMODULES = "", ".fft", ".linalg", ".random", ".lib.stride_tricks"
# These read or write files, set options, or only describe their argument.
NOT_OF_ARRAYS = re.compile(
    r"(save|load|set|show_|clear_|get_include|from(file|regex)|genfromtxt|memmap|test|info|seed"
    r"|printoptions|errstate|who|fuse|memoize|vectorize|.*Kernel|Raw.*|.*Error|.*Warning)"
)


def public_functions(package):
    for suffix in SUBMODULES:
        module = importlib.import_module(package + suffix)
        for name in dir(module):
            f = getattr(module, name) if name[0] != "_" else None
            if callable(f) and not NOT_OF_ARRAYS.match(name):
                yield f"{module.__name__}.{name}", f


def patterns(plain):
    return [
        lambda f, x: f(x),
        lambda f, x: f(x, x),
        lambda f, x: f(x, plain()),
        lambda f, x: f(plain(), x),
        lambda f, x: f(x, 1),
        lambda f, x: f(x, (1, 0)),
        lambda f, x: f([x, x]),
        lambda f, x: f([plain(), x], 0),
        lambda f, x: f(x[0]),
        lambda f, x: f(x[0, 0]),
        lambda f, x: f(2, x[0, 0]),
        lambda f, x: f(plain(), x[0, 0], 3),
        lambda f, x: f(x[0], x[1], x[0]),
        lambda f, x: f(plain() > 0.5, x, x),
        lambda f, x: f(plain(), plain(), x),
        lambda f, x: f(plain(), [0, 1], x[0]),
    ]


def float_results(result):
    items = result if isinstance(result, list | tuple) else [result]
    return [
        item
        for item in items
        if isinstance(item, float | complex)
        or getattr(getattr(item, "dtype", None), "kind", "") in ("f", "c")
    ]


def assert_no_gradient_is_dropped(backend, name, f):
    """Returns whether any call was differentiated. A plain result must not move with the input."""
    random, is_differentiated = np.random.default_rng(0), False
    x, move, other = random.uniform(0.2, 0.8, (3, 2, 2))
    for index, pattern in enumerate(patterns(lambda: backend.put(other))):

        def scalar(x, pattern=pattern):
            if ".random." in name:
                importlib.import_module(name.rpartition(".")[0]).seed(0)
            # It may also have written into its first argument.
            given = []
            results = pattern(lambda *args: given.extend(args) or f(*args), x)
            terms = float_results(results) + float_results(given[0])
            terms = [term for term in terms if "empty" not in name or type(term) is Traced]
            weighted = [(term * (1 + 0.5j)).real for term in terms]
            # Plain GPU results are added up on the host.
            return sum(
                term.sum() if type(term) is Traced else float(np.sum(term)) for term in weighted
            )

        try:
            gradient = ck.grad(scalar)(backend.put(x))
        except Exception:
            continue
        ends = [
            float(ck.value_and_grad(scalar)(backend.put(x + m))[0])
            for m in (1e-6 * move, -1e-6 * move)
        ]
        if np.isfinite(ends).all():
            slope = np.vdot(backend.get(gradient), move)
            assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, 1e-5, 1e-7), (name, index)
        is_differentiated = True
    return is_differentiated


@pytest.mark.parametrize("package", ["numpy", "cupy"])
def test_every_public_function(native, package):
    if package == "cupy" and native.name == "numpy":
        pytest.skip("needs a GPU")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        functions = dict(public_functions(package))
        accepted = {n for n, f in functions.items() if assert_no_gradient_is_dropped(native, n, f)}
    assert len(functions) > 400
    assert {f"{package}.{name}" for name in "exp add sum mean max transpose".split()} <= accepted


def in_place(x):
    total = np.zeros(2)
    total += x


def assign_into(x):
    np.zeros(2)[:] = x


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        np.cumsum,
        pickle.dumps,
        in_place,
        assign_into,
        lambda x: float(x[0]),
        lambda x: bool(x[0]),
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: x // 2,
        lambda x: x.__setitem__(0, 1),
        lambda x: x[x > 0],
        lambda x: x[None][[0], [0]],
        lambda x: np.exp(x, out=np.ones(2)),
        lambda x: np.exp(np.ones(2), out=x),
        lambda x: np.exp(x, where=False),
        lambda x: np.add.reduce(x),
        lambda x: x.sum(0, None, np.ones(())),
        lambda x: x.sum(initial=1),
        lambda x: np.pad(x, 1, "mean"),
        lambda x: np.pad(np.ones(2), 1, constant_values=x[0]),
        lambda x: ck.relu(x, out=np.ones(2)),
        lambda x: ck.relu([x[0], x[1]]),
        lambda x: ck.relu_backward(x, x),
        lambda x: ck.leaky_relu(x, x[0]),
        lambda x: ck.add_tensor(np.ones(2), x),
        lambda x: ck.cross_entropy(x[None], x[None]),
        lambda x: ck.batch_norm(np.eye(2), running_mean=x, running_var=x, training=True),
        lambda x: ck.vjp(ck.relu, x),
        lambda x: ck.vjp(np.exp, x),
        lambda x: ck.grad(np.sum)(x),
        lambda x: ck.grad(lambda y: (x * y).sum())(np.ones(2)),
        lambda x: ck.custom_vjp(abs, lambda y: (y * x, abs))(x),
        lambda x: ThreadPoolExecutor(1).submit(np.exp, x).result(),
    ],
)
def test_the_error_names_the_way_out(misuse):
    with pytest.raises(TypeError, match=WAY_OUT):
        ck.vjp(lambda x: misuse(x), np.ones(2))


def test_it_exposes_no_memory(backend):
    def f(x):
        protocols = "__array_interface__ __array_struct__ __cuda_array_interface__ __dlpack__"
        assert not any(hasattr(x, name) for name in [*protocols.split(), "__cupy_get_ndarray__"])
        with pytest.raises(TypeError):
            memoryview(x)
        return copy.deepcopy({"x": x})["x"].sum()

    assert backend.get(ck.grad(f)(backend.put(np.ones(1)))) == 1


@pytest.mark.parametrize("use", [np.exp, ck.relu, np.argmax, float, lambda x: x > 0, lambda x: x])
def test_use_after_the_function_has_returned(use):
    escaped = []
    ck.grad(lambda x: escaped.append(x) or x)(1.0)
    with pytest.raises(TypeError, match="used outside the function"):
        ck.grad(lambda y: use(*escaped))(1.0)


def test_an_error_leaves_no_trace_behind():
    with pytest.raises(ZeroDivisionError):
        ck.grad(ck.checkpoint(lambda x: 1 / 0))(1.0)
    assert ck.grad(abs)(-2.0) == -1
