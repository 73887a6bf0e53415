"""Class weights, smoothing, probabilities, other axes and the result's dtype."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import cupy_kernels as ck
from tests.support.arrays import BFLOAT16, floats, generators, laid_out, normal, writable_layouts
from tests.support.compare import assert_same, assert_within, compute_type, eps
from tests.support.peer import assert_agrees_with_torch

INF = np.inf
reductions = st.sampled_from(["mean", "sum", "none"])
smoothings = st.sampled_from([0, 0.1, 1])
shapes = st.sampled_from([(7,), (5, 2), (3, 1001), (2, 19, 8), (2, 5, 3, 7)])


def draw_labels(random, shape, axis, is_soft):
    if is_soft:
        return random.random(shape)
    labels = np.asarray(random.integers(shape[axis], size=np.delete(shape, axis)))
    labels.flat[1::3] = -100
    return labels


def run_and_check(backend, logits, labels, weight, axis, smoothing, reduction, dtype=None):
    given = {"weight": None if weight is None else backend.put(weight), "dtype": dtype}
    given |= {"axis": axis, "label_smoothing": smoothing, "reduction": reduction}
    loss, pullback = ck.vjp(ck.cross_entropy, *backend.put_all(logits, labels), **given)
    assert loss.dtype == (dtype or logits.dtype)
    dy = normal(np.random.default_rng(0), loss.shape, loss.dtype)
    dx = backend.call(pullback, dy)
    assert_same(backend.call(ck.cross_entropy_backward, dy, logits, labels, **given), dx)

    logs = log_softmax(np.moveaxis(logits.astype(float), axis, -1), -1)
    classes, unit = logs.shape[-1], 24 * eps(compute_type(logits.dtype))
    w = np.ones(classes) if weight is None else weight.astype(float)
    if labels.dtype.kind == "i":
        targets, is_counted = labels[..., None] == np.arange(classes), (labels >= 0)[..., None]
        count = (w * targets).sum()
    else:
        targets, is_counted = np.moveaxis(labels.astype(float), axis, -1), True
        count = logs.size / classes
    masses = w * ((1 - smoothing) * targets + smoothing / classes) * is_counted
    masses = masses / (count if reduction == "mean" else 1)
    axes = -1 if reduction == "none" else None
    exact, bound = (np.asarray((masses * t).sum(axes)) for t in (-logs, unit * (1 - logs)))
    assert_within(backend.get(loss), exact, bound)
    spread, scale = masses.sum(-1, keepdims=True) * np.exp(logs), dy.astype(float)[..., None]
    bound = unit * ((1 - logs / 8) * spread + masses) * abs(scale)
    assert_within(np.moveaxis(dx, axis, -1), (spread - masses) * scale, bound)


@given(shapes, floats, writable_layouts, smoothings, reductions, generators)
def test_any_options(backend, shape, dtype, layout, smoothing, reduction, random):
    axis, (is_soft, has_weight, *wide) = (
        int(random.integers(-1, len(shape))),
        random.random(5) < 0.5,
    )
    types = [compute_type(dtype) if is_wide else dtype for is_wide in wide]
    labels = draw_labels(random, shape, axis, is_soft)
    labels = laid_out(labels.astype(types[0]), layout) if is_soft else labels
    weight = random.uniform(0.5, 2, shape[axis]).astype(types[1]) if has_weight else None
    logits = normal(random, shape, dtype, layout, scale=4, mean=1000)
    run_and_check(backend, logits, labels, weight, axis, smoothing, reduction, types[2])


@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize("shape", [(2, 70_001), (1, 3000, 24)], ids=str)
def test_long_axes(backend, shape, is_soft):
    random = np.random.default_rng(0)
    labels, weight = draw_labels(random, shape, 1, is_soft), random.random(shape[1], "f")
    labels = labels.astype("f") if is_soft else labels
    run_and_check(backend, normal(random, shape), labels, weight, 1, 0.1, "mean")


@given(
    shapes.filter(lambda shape: len(shape) > 1), st.booleans(), smoothings, reductions, generators
)
def test_agrees_with_torch(torch, native, shape, is_soft, smoothing, reduction, random):
    labels, weight = draw_labels(random, shape, 1, is_soft), random.random(shape[1])
    options = {"label_smoothing": smoothing, "reduction": reduction}

    def theirs(x):
        return torch.nn.functional.cross_entropy(x, *map(torch.tensor, (labels, weight)), **options)

    ours = options | {"labels": native.put(labels), "weight": native.put(weight)}
    assert_agrees_with_torch(
        native, ck.cross_entropy, theirs, {"logits": random.normal(size=shape)}, **ours
    )


def test_a_mean_divides_by_the_labels_weights(backend):
    logits = np.float32([[0, 0], [0, np.log(3)]])
    loss = backend.call(ck.cross_entropy, logits, np.array([0, 1]), weight=[1, 3])
    assert loss == pytest.approx(0.3890483, 1e-6)


def test_a_masked_class_counts_only_if_it_has_mass(backend):
    logits, label = np.float32([[0, 0, -INF]]), np.array([0])
    for labels, options, expected in [
        (label, {}, np.log(2)),
        (label, {"label_smoothing": 0.1}, INF),
        (label, {"label_smoothing": 0.3, "weight": [1, 1, 0]}, 0.9 * np.log(2)),
        (np.float32([[0.5, 0.5, 0]]), {}, np.log(2)),
    ]:
        assert backend.call(ck.cross_entropy, logits, labels, **options) == pytest.approx(
            expected, 1e-6
        )


@pytest.mark.parametrize("dtype", [np.float32, "float32", np.dtype("f")], ids=repr)
def test_a_float32_loss_of_half_logits(backend, dtype):
    loss = backend.call(ck.cross_entropy, np.zeros((1, 3), BFLOAT16), [0], dtype=dtype)
    assert (loss.dtype, loss.item()) == (np.float32, pytest.approx(np.log(3), 1e-6))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0], {"axis": 2}, "axis 2 is out of range"),
        ([0], {"weight": [1, 1]}, r"weight has shape \(2,\), but the 3 classes need \(3,\)"),
        ([0], {"label_smoothing": 1.5}, "label_smoothing must be from 0 to 1"),
        ([0], {"dtype": np.float16}, "dtype must be 'float64', not 'float16'"),
        ([[0.5, 0.5]], {}, r"probabilities of the logits' shape \(1, 3\), not \(1, 2\)"),
        ([[0.5, 0.5, 0]], {"ignore_index": 0}, "probabilities take no ignore_index"),
    ],
)
def test_bad_arguments(labels, options, message):
    with pytest.raises(ValueError, match=message):
        ck.cross_entropy(np.ones((1, 3)), labels, **options)
