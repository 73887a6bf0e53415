"""The passes over memory that `grad` spares a GPU, each against NumPy in double precision."""

import weakref
from functools import partial

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._autodiff import operator_pullback
from cupy_kernels._core import trees
from tests.support.arrays import normal
from tests.support.cases import BF16, F16, F32, F64, LAST
from tests.support.compare import assert_same, eps, relative_error

DTYPES = pytest.mark.parametrize("dtype", [F16, F32], ids=str)


def drawn(dtype, *shapes, layout="contiguous"):
    random = np.random.default_rng(0)
    return [normal(random, s, dtype, layout if len(s) > 3 else "contiguous") for s in shapes]


def check(device, f, arrays, launches):
    """Returns the names of the backward pass's kernels. A replay must give the same bits."""
    y, exact = ck.vjp(f, *(x.astype(F64) for x in arrays))
    dy, placed = np.empty_like(y, arrays[0].dtype), device.put_all(*arrays)
    dy[...] = np.random.default_rng(1).normal(size=y.shape)
    pullback, upstream = ck.vjp(f, *placed)[1], device.put(dy)
    launches.clear()
    gradients, names = trees.mapped(device.get, pullback(upstream)), list(launches)
    for got, expected in zip(gradients, exact(dy.astype(F64)), strict=True):
        assert not (got.any() or expected.any()) or relative_error(got, expected) < 8 * eps(
            arrays[0].dtype
        )
    for g in f, ck.checkpoint(f):
        again = ck.vjp(g, *device.put_all(*arrays))[1](upstream)
        for got, expected in zip(again, gradients, strict=True):
            assert_same(device.get(got), expected)
    assert_same(device.get(upstream), dy)
    return names


def copies_and_sums(names):
    return [name for name in names if name.startswith(("activation<", "arithmetic<"))]


@DTYPES
@pytest.mark.parametrize("norm", [ck.layer_norm, ck.rms_norm])
@pytest.mark.parametrize("width", [40, 2048, 40_000])
def test_a_norm_adds_the_skip_connection(device, launches, dtype, norm, width):
    def f(x, weight):
        return x + norm(x, weight)

    assert not copies_and_sums(check(device, f, drawn(dtype, (3, width), (width,)), launches))


@DTYPES
def test_a_dense_layer_adds_the_skip_connection_and_passes_it_on(device, launches, dtype):
    def f(x, up, down):
        return ck.linear(ck.linear(x, up), down, residual=x)

    arrays = drawn(dtype, (2, 35, 24), (40, 24), (24, 40))
    assert not copies_and_sums(check(device, f, arrays, launches))


@pytest.mark.parametrize(("dtype", "layout"), [(BF16, LAST), (F32, "contiguous")], ids=str)
@pytest.mark.parametrize("channels", [16, 64])
@pytest.mark.parametrize(("window", "stride"), [(1, 1), (3, 1), (3, 2), (1, 2)])
def test_a_convolution_adds_the_other_branch(
    device, launches, dtype, layout, channels, window, stride
):
    def f(x, w, shortcut):
        y = ck.conv(x, w, stride=stride, padding=window // 2)
        return ck.conv(x, shortcut, stride=stride, residual=y)

    shapes = (2, channels, 12, 12), (48, channels, window, window), (48, channels, 1, 1)
    assert not copies_and_sums(check(device, f, drawn(dtype, *shapes, layout=layout), launches))


@pytest.mark.parametrize(
    ("shape", "options"),
    [((4, 1), {"groups": 4}), ((4, 4), {"padding_mode": "reflect"}), ((4, 4), {"algo": "fft"})],
    ids=str,
)
def test_other_convolutions_add_it_afterwards(device, launches, shape, options):
    def f(x, w):
        return x + ck.conv(x, w, padding=1, **options)

    check(device, f, drawn(F32, (2, 4, 9, 9), (*shape, 3, 3)), launches)


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (ck.layer_norm, [(0, 4), (4,)]),
        (ck.linear, [(0, 4), (3, 4)]),
        (ck.linear, [(2, 4), (0, 4)]),
        (ck.linear, [(4,), (1, 4)]),
        (ck.conv, [(0, 16, 5), (16, 16, 3)]),
        (ck.conv, [(2, 16, 5), (0, 16, 3)]),
        (ck.conv, [(16, 5), (16, 16, 3)]),
        (partial(ck.conv_transpose, stride=2), [(2, 16, 5), (16, 16, 3)]),
    ],
)
def test_addends_of_empty_and_unbatched_arrays(device, launches, f, shapes):
    check(device, lambda x, w: f(x, w).sum() + (3 * x).sum(), drawn(F32, *shapes), launches)


def test_a_third_term_keeps_the_sum_in_float32(device):
    def f(x):
        return (ck.linear(x, small) + ck.linear(x, small) + x).sum(dtype=F32)

    small = device.put(np.eye(16, dtype=F16) * F16.type(2**-11))
    assert (device.get(ck.grad(f)(device.put(np.ones((4, 16), F16)))) == 1 + 2**-10).all()


def _by_transpose(qkv):
    return qkv.reshape(2, -1, 3, 2, 64).transpose(2, 0, 3, 1, 4)


def _by_split(qkv):
    return [x.reshape(2, -1, 2, 64).swapaxes(1, 2) for x in np.split(qkv, 3, -1)]


def _by_head(qkv):
    return qkv.reshape(2, -1, 2, 3, 64).transpose(3, 0, 2, 1, 4)


def _grouped(qkv):
    parts = np.split(qkv.reshape(2, -1, 6, 64), [4, 5], 2)
    return [x.swapaxes(1, 2) for x in parts]


@pytest.mark.parametrize("heads", [_by_transpose, _by_split, _by_head, _grouped])
@pytest.mark.parametrize("length", [20, 70])
def test_attention_writes_one_gradient_for_q_k_and_v(device, launches, heads, length):
    def f(qkv):
        return ck.attention(*heads(qkv), causal=True)

    assert not copies_and_sums(check(device, f, drawn(F16, (2, length, 384)), launches))
    launches.clear()
    ck.vjp(f, device.put(np.ones((2, length, 384), F16)))[1]
    assert not any(name.startswith("attention") for name in launches), "it was not replayed"


@pytest.mark.parametrize(
    "f",
    [
        lambda q, k, v: ck.attention(q, k, v) + k,
        lambda q, k, v: ck.attention(q, k, k),
        lambda q, k, v: ck.attention(v, q, k),
        lambda q, k, v: ck.attention(q, ck.stop_gradient(k), v),
        lambda q, k, v: ck.attention(q, k, v) * ck.attention(k, v, q),
    ],
)
def test_slices_may_be_used_in_any_other_way(device, launches, f):
    check(device, lambda qkv: f(*_by_transpose(qkv)), drawn(F32, (2, 20, 384)), launches)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_slices_that_are_joined_again(device, launches, order):
    def f(x):
        parts = np.split(ck.tanh(x), 2, 1)
        return np.concatenate([parts[i] for i in order], 1)

    check(device, f, drawn(F32, (5, 6)), launches)


@DTYPES
@pytest.mark.parametrize("classes", [131, 4099])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1, "reduction": "none"}], ids=str)
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_loss_pads_ragged_rows_for_the_layer_before(
    device, launches, dtype, classes, options, is_flat
):
    labels = np.array([[0, classes - 1, -100], [5, 64, 7]])

    def f(x, w):
        logits, targets = ck.linear(x, w) if is_flat else x @ w.T, labels.tolist()
        if is_flat:
            logits, targets = logits.reshape(6, -1), labels.ravel().tolist()
        return ck.cross_entropy(logits, targets, axis=-1, **options)

    x, w = drawn(dtype, (2, 3, 16), (classes, 16))
    names = check(device, f, [x / dtype.type(4), w], launches)
    assert any(name.startswith("cross_entropy_backward_padded") for name in names)


def test_a_loss_leaves_the_gaps_of_its_destination_alone(device):
    (logits,), labels = drawn(F16, (3, 131)), device.put(np.array([0, 130, 9]))
    wide = device.put(np.full((3, 136), 7, F16))
    ck.cross_entropy_backward(1, device.put(logits), labels, out=wide[:, :131])
    assert_same(
        device.get(wide)[:, :131],
        device.call(ck.cross_entropy_backward, 1, device.put(logits), labels),
    )
    assert (device.get(wide)[:, 131:] == 7).all()


@DTYPES
@pytest.mark.parametrize(
    ("shape", "layout", "has_codes"),
    [
        ((3, 8, 5, 5), LAST, True),
        ((8, 4, 40, 40), LAST, True),
        ((3, 5, 4, 6), "contiguous", True),
        ((40, 6, 2, 6), "contiguous", True),
        ((1, 3, 32, 32), "contiguous", True),
        ((3, 6, 5, 5), LAST, False),
        ((3, 8, 7, 7), "contiguous", False),
    ],
    ids=str,
)
def test_batch_norm_reads_codes_for_a_residual(device, launches, dtype, shape, layout, has_codes):
    def f(x, residual, weight):
        return ck.batch_norm(x, weight=weight, training=True, activation="relu", residual=residual)

    names = check(device, f, drawn(dtype, shape, shape, shape[1:2], layout=layout), launches)
    assert names[0].endswith("true, true>") == has_codes


UNREAD = {
    "residual": lambda x, y: ck.batch_norm(x, training=True, activation="relu", residual=y),
    "attention": lambda x, y: ck.psa(x, y, mask_size=(2, 2)),
    "resize": lambda _, y: ck.resize(y, 7),
    "max_pool": lambda _, y: ck.max_pool(y, 2),
    "avg_pool": lambda _, y: ck.avg_pool(y, 3, stride=1),
    "adaptive_avg_pool": lambda _, y: ck.adaptive_avg_pool(y, 1),
    "pad": lambda _, y: ck.pad(y, 2, "reflect"),
    "dropout": lambda _, y: ck.dropout(y, seed=0),
}


@pytest.mark.parametrize("name", UNREAD)
@pytest.mark.parametrize("layout", [LAST, "contiguous"])
def test_an_input_that_the_gradient_does_not_read_is_freed(
    emulated, monkeypatch, launches, name, layout
):
    def f(x, y):
        y = 2 * y
        if isinstance(y.value, emulated.cupy.ndarray):
            memory.append(weakref.ref(y.value.data.mem))
        result = UNREAD[name](x, y)
        del y
        freed.append(all(block() is None for block in memory))
        return result

    memory, freed = [], []
    monkeypatch.setattr(operator_pullback, "LEAST_FREED_BYTES", 0)
    check(emulated, f, drawn(F32, (2, 4, 4, 6), (2, 4, 4, 6), layout=layout), launches)
    assert memory
    assert all(freed)


def test_the_codes_keep_nan_and_flat_parts(device):
    x, residual, dy = drawn(F32, *[(8, 4)] * 3)
    residual[0], residual[1], dy[1] = [np.nan, 0, 0, 0], -100, np.inf
    options = {"training": True, "activation": "relu"}
    expected = ck.batch_norm_backward(dy, x, residual=residual, **options)
    _, pullback = ck.vjp(
        lambda x, r: ck.batch_norm(x, residual=r, **options), *device.put_all(x, residual)
    )
    for got, exact in zip(pullback(device.put(dy)), expected[::3], strict=True):
        np.testing.assert_allclose(device.get(got), exact, atol=1e-5)


def test_the_result_of_vjp_may_change_although_attention_keeps_no_copy(device, launches):
    q, dy = device.put_all(*drawn(F32, (2, 9, 8), (2, 9, 8)))
    y, pullback = ck.vjp(lambda q: ck.attention(q, q, q), q)
    assert len(copies_and_sums(launches)) == 1
    expected = device.get(pullback(dy)[0])
    y[...] = 0
    assert_same(device.get(pullback(dy)[0]), expected)
