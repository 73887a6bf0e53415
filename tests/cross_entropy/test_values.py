import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import (
    FLOATS,
    floats,
    generators,
    laid_out,
    layouts,
    normal,
    writable_layouts,
)
from tests.support.compare import assert_same, assert_within, compute_type, eps, sum_error
from tests.support.peer import assert_agrees_with_torch

INF, NAN = np.inf, np.nan
reductions = st.sampled_from(["mean", "sum", "none"])
shapes = st.sampled_from(
    [(1, 1), (5, 2), (33, 10), (3, 1001), (2, 1, 5), (2, 19, 8), (2, 5, 3, 7), (1, 3, 2, 1, 2, 2)]
)


def labels_for(random, shape, dtype=np.int64, ignored=-100):
    labels = random.integers(0, shape[1], shape[:1] + shape[2:])
    labels[random.random(labels.shape) < 0.2] = ignored
    return labels.astype(dtype)


def run_and_check(backend, logits, labels, reduction="mean", ignore_index=-100):
    options = {"reduction": reduction, "ignore_index": ignore_index}
    loss, pullback = ck.vjp(ck.cross_entropy, *backend.put_all(logits, labels), **options)
    dy = normal(np.random.default_rng(0), loss.shape, logits.dtype)
    dx = backend.call(pullback, dy)
    assert_same(backend.call(ck.cross_entropy_backward, dy, logits, labels, **options), dx)

    x, unit = np.moveaxis(logits.astype(float), 1, -1), eps(compute_type(logits.dtype))
    gaps = x - x.max(-1, keepdims=True)
    logs = gaps - np.log(np.exp(gaps).sum(-1, keepdims=True))
    counts = labels.astype(np.int64) != ignore_index
    is_label = (labels[..., None] == np.arange(x.shape[-1])) & counts[..., None]
    losses = -np.where(is_label, logs, 0).sum(-1)
    allowed, divisor = (16 + 2 * losses) * unit, counts.sum() if reduction == "mean" else 1
    with np.errstate(all="ignore"):
        if reduction != "none":
            allowed = (
                allowed.sum() + sum_error(losses.size, logits.dtype) * losses.sum()
            ) / divisor
            losses = np.array(losses.sum() / divisor)
        scale = np.where(counts, dy.astype(float) / divisor, 0)[..., None]
    assert_within(backend.get(loss), losses, allowed)
    allowed = ((16 - logs) * np.exp(logs) + 2 * is_label) * unit * abs(scale)
    assert_within(np.moveaxis(dx, 1, -1), (np.exp(logs) - is_label) * scale, allowed)


@given(shapes, floats, layouts, writable_layouts, reductions, generators)
def test_any_logits(backend, shape, dtype, layout, label_layout, reduction, random):
    logits = normal(random, shape, dtype, layout, scale=4, mean=30)
    run_and_check(backend, logits, laid_out(labels_for(random, shape), label_layout), reduction)


@pytest.mark.parametrize("shape", [(2, 70_001), (70_001, 3), (1, 3000, 24)], ids=str)
def test_each_plan_for_long_axes(backend, shape):
    random = np.random.default_rng(0)
    run_and_check(backend, normal(random, shape), labels_for(random, shape))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint32", "uint64"])
def test_labels_of_any_integer_type(backend, dtype):
    random = np.random.default_rng(0)
    labels = labels_for(random, (9, 4, 3), dtype, 255)
    run_and_check(backend, normal(random, (9, 4, 3)), labels, ignore_index=255)


@given(shapes, reductions, generators)
def test_agrees_with_torch(torch, native, shape, reduction, random):
    labels = labels_for(random, shape, ignored=0)

    def theirs(x):
        options = {"ignore_index": 0, "reduction": reduction}
        return torch.nn.functional.cross_entropy(x, torch.tensor(labels), **options)

    options = {"labels": native.put(labels), "ignore_index": 0, "reduction": reduction}
    arrays = {"logits": random.normal(size=shape)}
    assert_agrees_with_torch(native, ck.cross_entropy, theirs, arrays, **options)


@pytest.mark.parametrize(
    "bad", [np.int64(2), np.int64(-1), np.int64(2**40), np.uint64(2**64 - 100)]
)
def test_a_label_out_of_range_gives_nan(backend, bad):
    logits, labels = np.zeros((2, 2), np.float32), np.array([bad, type(bad)(1)])
    losses = backend.call(ck.cross_entropy, logits, labels, reduction="none")
    np.testing.assert_allclose(losses, [NAN, np.log(2)], 1e-6)
    assert np.isnan(backend.call(ck.cross_entropy, logits, labels))
    dx = backend.call(ck.cross_entropy_backward, 1, logits, labels)
    np.testing.assert_allclose(dx, [[NAN, NAN], [0.25, -0.25]], 1e-6)


def test_special_logits(backend):
    logits = np.float32([[0, -INF], [0, -INF], [NAN, 0], [INF, 0], [NAN, 0], [1e30, 0]])
    labels, options = np.array([0, 1, 1, 0, -100, 1]), {"reduction": "none"}
    losses = backend.call(ck.cross_entropy, logits, labels, **options)
    assert_same(losses, np.float32([0, INF, NAN, NAN, 0, 1e30]))
    dx = backend.call(ck.cross_entropy_backward, np.ones(6, "f"), logits, labels, **options)
    assert_same(dx, np.float32([[0, 0], [1, -1], [NAN, NAN], [NAN, NAN], [0, 0], [1, -1]]))


def test_a_half_mean_of_many_losses_does_not_overflow(backend):
    logits, labels = np.tile(np.float16([40, 0]), (4096, 1)), np.ones(4096, int)
    loss, pullback = ck.vjp(ck.cross_entropy, *backend.put_all(logits, labels))
    assert backend.get(loss) == 40
    assert (backend.get(pullback(4096)) == [1, -1]).all()


@pytest.mark.parametrize(
    ("shape", "label"), [((0, 3), 0), ((2, 3, 0), 0), ((2, 3), -100), ((2, 0), -100)]
)
def test_nothing_counts(backend, shape, label):
    logits, labels = np.ones(shape, np.float32), np.full(shape[:1] + shape[2:], label)
    for reduction, expected in ("mean", NAN), ("sum", 0), ("none", 0 * labels):
        loss, pullback = ck.vjp(
            ck.cross_entropy, *backend.put_all(logits, labels), reduction=reduction
        )
        assert_same(backend.get(loss), np.asarray(expected, np.float32))
        assert_same(backend.call(pullback, np.ones(loss.shape, np.float32)), 0 * logits)


@given(writable_layouts, generators)
def test_any_out(backend, layout, random):
    logits, labels = normal(random, (3, 4, 5)), labels_for(random, (3, 4, 5))
    for reduction, shape in ("none", labels.shape), ("sum", ()):
        out, dx = (backend.put(normal(random, s, layout=layout)) for s in (shape, logits.shape))
        arrays, dy = (
            backend.put_all(logits, labels),
            backend.put(normal(random, shape, layout=layout)),
        )
        assert ck.cross_entropy(*arrays, reduction=reduction, out=out) is out
        assert_same(backend.get(out), backend.get(ck.cross_entropy(*arrays, reduction=reduction)))
        expected = backend.get(ck.cross_entropy_backward(dy, *arrays, reduction=reduction))
        for place in dx, arrays[0]:
            ck.cross_entropy_backward(dy, *arrays, reduction=reduction, out=place)
            assert_same(backend.get(place), expected)


BAD = [
    ((3,), [0], {}, ValueError, r"logits must have 2 or more axes .* \(3,\)"),
    ((1, 3, 2), [0], {}, ValueError, r"labels has shape \(1,\), but .* need \(1, 2\)"),
    ((1, 3), [0.0], {}, TypeError, "labels must hold integers, not float64"),
    ((1, 3), [0], {"reduction": "max"}, ValueError, "reduction must be 'mean' or .*, not 'max'"),
    ((1, 3), [0], {"ignore_index": None}, TypeError, "ignore_index must be an int, not None"),
    ((1, 3), [0], {"ignore_index": 2**63}, ValueError, "ignore_index must fit int64"),
]


@pytest.mark.parametrize(
    ("shape", "labels", "options", "error", "message"), BAD, ids=[b[4] for b in BAD]
)
def test_bad_arguments(shape, labels, options, error, message):
    with pytest.raises(error, match=f"cross_entropy: {message}"):
        ck.cross_entropy(np.ones(shape), labels, **options)


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    logits = gpu.cupy.zeros((2**17 + 1, 2**15), FLOATS[2])
    labels = gpu.cupy.full(len(logits), -100)
    logits[-1, -1], labels[-1] = 100, 2**15 - 2
    loss, pullback = ck.vjp(ck.cross_entropy, logits, labels)
    dx = pullback(1)
    assert (loss.item(), dx[-1, -3:].tolist(), dx[:-1:999].any().item()) == (100, [0, -1, 1], False)
