"""grad, vjp, custom_vjp and stop_gradient: structures, ownership, memory and threads."""

import gc
import weakref
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._core.functions import FUNCTIONS
from tests.interop.calls import DIFFERENTIABLE, converted, fresh, names, with_gradient
from tests.support.arrays import BFLOAT16, laid_out
from tests.support.calls import public
from tests.support.compare import assert_same

Pair = namedtuple("Pair", "first second")


def test_gradients_have_the_arguments_structure_dtypes_and_layouts(backend):
    w = backend.put(laid_out(np.ones((2, 3, 2, 2), BFLOAT16), "channels_last"))
    params = OrderedDict(w=w, rest=[Pair(backend.put(np.ones(2, "F")), None), (2.0,)])
    gradients = ck.grad(lambda p: p["w"].T.sum() * p["rest"][1][0])(params)
    (unused, nothing), (number,) = gradients["rest"]
    assert (type(gradients), type(gradients["rest"][0]), nothing) == (OrderedDict, Pair, None)
    assert gradients["w"].strides == w.strides
    assert_same(backend.get(gradients["w"]), np.full(w.shape, 2, BFLOAT16))
    assert_same(backend.get(unused), np.zeros(2, "F"))
    assert_same(backend.get(number), np.array(24.0))


def test_argnums_aux_and_keywords():
    def f(a, name, b, *, scale):
        return a * b * scale, {name: a + b}

    (value, aux), gradients = ck.value_and_grad(f, (-1, 0), has_aux=True)(2.0, "sum", 3.0, scale=5)
    assert (value, aux, gradients) == (30, {"sum": 5}, (10, 15))
    assert type(aux["sum"]) is np.ndarray
    assert ck.grad(lambda x: 7.0)(np.ones(2)).tolist() == [0, 0]


def test_a_residual_block_keeps_its_skip_path(backend):
    def f(x):
        y = ck.relu(-x)
        y += x
        return (y * y).sum() if x.sum() > 0 else x.sum()

    gradient = ck.grad(f)(backend.put(np.float32([3, -1])))
    assert backend.get(gradient).tolist() == [6, 0]


@pytest.mark.parametrize(("name", "arguments"), DIFFERENTIABLE, ids=names(DIFFERENTIABLE))
def test_every_operator_by_keyword(native, name, arguments):
    f, given = public(name), converted(native.put, arguments)
    wrt = with_gradient(name, arguments)
    y, pullback = ck.vjp(f, **converted(native.put, fresh(arguments)))
    expected = pullback.gradients([y], wrt)
    got, traced_pullback = ck.vjp(
        lambda arrays: f(**given | arrays), {key: given[key] for key in wrt}
    )
    assert_same(native.get(got), native.get(y))
    for key, gradient in traced_pullback(y)[0].items():
        assert_same(native.get(gradient), native.get(expected[key]))


def test_integer_results_are_plain(backend):
    def f(x):
        return x * (ck.ndimage.correlate(x, [2.0], np.int32) if x.ndim else x.astype(int))

    assert (
        backend.get(ck.grad(lambda x: f(x).sum() + f(x[0]))(backend.put(np.array([1.6])))) == 3 + 1
    )


def test_only_the_gradients_that_are_needed_are_computed(monkeypatch):
    asked, operator = [], FUNCTIONS[ck.linear].operator
    backward = operator.backward

    def watched(self, dy, **gradients):
        asked.append([name for name, array in gradients.items() if array is not None])
        backward(self, dy, **gradients)

    def f(w, x):
        ck.linear(x, w)
        return ck.linear(ck.linear(x, w), ck.stop_gradient(w)).sum()

    monkeypatch.setattr(operator, "backward", watched)
    ck.grad(f)(np.eye(2), np.eye(2))
    assert asked == [["dx"], ["dw"]]


@pytest.mark.parametrize(
    "use",
    [np.multiply, np.matmul, lambda b, c: ck.linear(b, c[None]), lambda b, c: 4 * b / c],
)
def test_a_plain_array_may_change_after_its_use(backend, use):
    def f(b):
        y = use(b, c := backend.put(np.array([2.0])))
        ck.add_tensor(c, c, alpha=4)
        return y.sum()

    assert backend.get(ck.grad(f)(backend.put(np.ones(1)))) == 2


def test_indices_and_masks_may_change_after_their_use():
    def f(x):
        indices, mask = np.array([0]), np.array([False, True])
        y = x[indices].sum() + np.where(mask, 3 * x, 0).sum()
        indices[:], mask[:] = 1, False
        return y

    assert ck.grad(f)(np.ones(2)).tolist() == [1, 3]


def test_a_constant_is_not_copied_and_can_be_read(monkeypatch):
    big = np.ones(3)
    monkeypatch.setattr("cupy_kernels._core.arrays.snapshot", None)

    def f(x):
        constant = ck.stop_gradient({"c": big})["c"]
        np.asarray(constant)[:] = 0
        with pytest.raises(TypeError, match="writes in place"):
            constant[0] = 0
        assert float(ck.stop_gradient(x.sum())) == 6
        return (x * ck.relu(constant * 2)).sum()

    assert ck.grad(f)(np.full(3, 2.0)).tolist() == [2, 2, 2]
    assert ck.stop_gradient(big) is big


def test_no_two_results_share_memory(backend):
    a, b, dy = (backend.put(np.ones(2)) for _ in range(3))
    y, pullback = ck.vjp(lambda a, b, n: (a + b, a.max(keepdims=True), a), a, b, np.arange(2))
    for result in y:
        result[...] = 7
    da, db, dn = pullback((dy, None, None))
    da[...], db[...] = 2, 3
    assert ([backend.get(array).tolist() for array in (a, dy, da)], dn) == (
        [[1, 1], [1, 1], [2, 2]],
        None,
    )
    assert backend.get(pullback([None, [4], None])[0]).tolist() == [2, 2]


def test_saved_values_are_freed_as_the_backward_pass_goes():
    made, alive = [], []

    def forward(x):
        def pullback(dy):
            alive.append([ref() is not None for ref in made])
            return dy * y

        made.append(weakref.ref(y := np.exp(x)))
        return y, pullback

    def f(x):
        exp = ck.custom_vjp(np.exp, forward)
        exp(x)
        return exp(np.sin(exp(x)) + 1).sum()

    gc.disable()
    try:
        ck.grad(f)(np.zeros(2))
    finally:
        gc.enable()
    assert alive == [[False, True, True], [False, True, False]]


@pytest.mark.parametrize("differentiate", [ck.grad, lambda f: lambda x: ck.vjp(f, x)[1](1)[0]])
def test_a_chain_of_a_hundred_thousand_steps(differentiate):
    def f(x):
        for _ in range(50_000):
            x = (x + 1)[::-1]
        return x[0]

    assert differentiate(f)(np.zeros(2)).tolist() == [1, 0]


def test_threads_trace_side_by_side(backend):
    together = Barrier(8, timeout=60)

    def f(n, x):
        for _ in range(5):
            together.wait()
            x = ck.checkpoint(lambda x: ck.relu(x) * n)(x)
        return x.sum()

    def work(n):
        return backend.get(ck.grad(partial(f, n))(backend.put(np.ones(1)))).item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [n**5 for n in range(8)]


def test_a_custom_vjp_with_nested_arguments_and_several_results(backend):
    def forward(pair, count, *, scale):
        def pullback(dy):
            assert dy["count"] is None
            # Changing it must not reach the other branch that was given the same gradient.
            ck.add_tensor(dy["a"], dy["a"], alpha=scale - 1)
            return [(dy["a"], dy["b"]), None]

        return {"a": pair[0], "b": pair[1], "count": count}, pullback

    def f(a, b):
        y = ck.custom_vjp(print, forward)((a, b), 3, scale=10)
        return ((y["a"] + b) * y["count"]).sum()

    da, db = ck.grad(f, (0, 1))(*backend.put_all(np.ones(1), np.ones(1)))
    assert (backend.get(da), backend.get(db)) == (30, 3)


def test_a_custom_vjp_may_use_vjp_and_runs_f_when_nothing_is_traced():
    square = ck.custom_vjp(lambda x: "plain", partial(ck.vjp, np.square))
    assert (ck.grad(square)(3.0), square(3.0)) == (6, "plain")
    linear = ck.custom_vjp(ck.linear, partial(ck.vjp, ck.linear))
    assert ck.grad(lambda w: linear(np.ones(2), w).sum())(np.eye(2)).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("forward", "error", "message"),
    [
        (lambda a, b: (SimpleNamespace(a=a), abs), TypeError, "but holds SimpleNamespace"),
        (lambda a, b: a, TypeError, r"must return \(y, pullback\)"),
        (lambda a, b: (a, lambda dy: dy), TypeError, "must return a tuple of 2 gradients"),
        (lambda a, b: (a, lambda dy: (dy,)), TypeError, "must return 2 gradients"),
        (lambda a, b: (a, lambda dy: (dy, dy[:1])), ValueError, r"returned shape \(1,\)"),
        (lambda a, b: (a, lambda dy: (dy, "dy")), TypeError, "must be a NumPy array of floats"),
    ],
)
def test_a_bad_custom_vjp(forward, error, message):
    with pytest.raises(error, match=message):
        ck.grad(lambda x: ck.custom_vjp(np.add, forward)(x, x).sum())(np.ones(2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ck.grad(3), TypeError, "f must be callable, not int"),
        (lambda: ck.grad(abs, "x"), TypeError, "argnums must be an int or several"),
        (lambda: ck.grad(abs, 1)(1.0), TypeError, "but 1 arguments came by position"),
        (lambda: ck.grad(abs, (0, -1))(1.0), ValueError, "argnums must differ"),
        (lambda: ck.grad(abs)({"n": [np.arange(2)]}), TypeError, r"args\[0\]\['n'\]\[0\] .* int64"),
        (lambda: ck.grad(abs)(np.ma.ones(2)), TypeError, "not MaskedArray"),
        (lambda: ck.grad(abs)(np.ones(2)), TypeError, r"not an array of shape \(2,\)"),
        (lambda: ck.grad(np.exp)(1j), TypeError, "must return a real number"),
        (lambda: ck.grad(lambda x: (x, x))(1.0), TypeError, "pass has_aux=True"),
        (lambda: ck.grad(abs, has_aux=True)(1.0), TypeError, r"must return \(loss, aux\)"),
        (lambda: ck.vjp(abs, np.ones(2))[1](1), ValueError, r"dy has shape \(\), but"),
        (lambda: ck.vjp(abs, 1.0)[1](1j), TypeError, "dy is complex128"),
        (lambda: ck.vjp(lambda x: (x, x), 1.0)[1](1), ValueError, "dy must be a sequence of 2"),
        (lambda: ck.vjp(lambda x: SimpleNamespace(x=x), 1.0), TypeError, "holds SimpleNamespace"),
        (lambda: ck.vjp(np.broadcast_to, 1.0, 2**40), ValueError, "the limit is"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_host_and_device_arrays_do_not_mix(device):
    x = device.put(np.ones(2))
    for f in np.add, lambda *xs: np.stack(xs), lambda a, b: np.where(b > 0, a, a):
        with pytest.raises(TypeError, match="NumPy array"):
            ck.vjp(f, x, np.ones(2))
