import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit

import cupy_kernels as ck
from tests.support.arrays import floats, generators, layouts, normal, shapes
from tests.support.compare import assert_same, assert_within, compute_type, eps
from tests.support.peer import assert_agrees_with_torch

INF, NAN = np.inf, np.nan
loss_of = ck.binary_cross_entropy_with_logits
reductions = st.sampled_from(["mean", "sum", "none"])


@given(shapes, floats, layouts, reductions, generators)
def test_any_call(backend, shape, dtype, layout, reduction, random):
    def wide_or_not():
        return compute_type(dtype) if random.random() < 0.3 else dtype

    x, t = (
        normal(random, shape, dtype, layout, scale=8),
        np.asarray(random.random(shape), wide_or_not()),
    )
    weights = {
        name: np.asarray(random.random(shape[random.integers(len(shape) + 1) :]), wide_or_not())
        for name in ("weight", "pos_weight")
        if random.random() < 0.4
    }
    options = {name: backend.put(w) for name, w in weights.items()} | {"dtype": wide_or_not()}
    loss, pullback = ck.vjp(loss_of, *backend.put_all(x, t), reduction=reduction, **options)
    assert loss.dtype == options["dtype"]
    x, t, w, pw = (
        np.asarray(a, float) for a in (x, t, *(weights.get(n, 1) for n in ("weight", "pos_weight")))
    )
    w, unit = w / (x.size if reduction == "mean" else 1), (16 + abs(x)) * eps(compute_type(dtype))
    losses = -w * (pw * t * log_expit(x) + (1 - t) * log_expit(-x))
    axes = () if reduction == "none" else None
    assert_within(backend.get(loss), np.asarray(losses.sum(axes)), (unit * losses).sum(axes))
    dy = normal(random, loss.shape, loss.dtype)
    up, down = (w * dy.astype(float) * term for term in ((1 - t) * expit(x), pw * t * expit(-x)))
    assert_within(backend.call(pullback, dy), np.asarray(up - down), unit * abs(up + down))


@given(reductions, generators)
def test_agrees_with_torch(torch, native, reduction, random):
    given = {
        "target": random.random((5, 3)),
        "weight": random.random((5, 1)),
        "pos_weight": random.random(3),
    }

    def theirs(x):
        tensors = {name: torch.tensor(array) for name, array in given.items()}
        return torch.nn.functional.binary_cross_entropy_with_logits(
            x, reduction=reduction, **tensors
        )

    ours = {name: native.put(array) for name, array in given.items()} | {"reduction": reduction}
    assert_agrees_with_torch(
        native, loss_of, theirs, {"logits": random.normal(size=(5, 3))}, **ours
    )


def test_special_logits_and_bool_targets(backend):
    x, t = np.float32([INF, -INF, INF, NAN, 1e30]), np.array([1, 0, 0, 1, 0], bool)
    loss, pullback = ck.vjp(loss_of, *backend.put_all(x, t), reduction="none")
    assert_same(backend.get(loss), np.float32([0, 0, INF, NAN, 1e30]))
    assert_same(backend.call(pullback, np.ones(5, "f")), np.float32([0, 0, 1, NAN, 1]))


def test_a_long_half_mean_and_an_empty_one(backend):
    x = np.full(100_001, 40, "e")
    assert backend.call(loss_of, x, 0 * x) == 40
    assert np.isnan(backend.call(loss_of, x[:0], x[:0]))


def test_bad_shapes():
    with pytest.raises(ValueError, match=r"target has shape \(2, 1\), but logits has shape \(2,\)"):
        loss_of([0, 0], [[0], [1]])
    with pytest.raises(ValueError, match=r"pos_weight has shape \(3,\), which does not broadcast"):
        loss_of([0, 0], [0, 1], pos_weight=[1, 2, 3])


def test_autocast_widens_the_target_too(torch):
    logits, target = torch.zeros((2, 3), dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        loss = ck.torch.wrap(loss_of)(logits, target, dtype=torch.float32)
    assert (loss.dtype, loss.item()) == (torch.float32, pytest.approx(np.log(2)))
