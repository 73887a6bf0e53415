import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.support.arrays import floats, generators, layouts, normal, shapes
from tests.support.compare import assert_same, assert_within, compute_type, eps

LOWEST = -1.6732632423543772 * 1.0507009873554805
DROPOUTS = [ck.dropout, ck.alpha_dropout]


def draws(shape, seed):
    """rrelu's tests hold its slopes against the generator's published values."""
    return -ck.rrelu(-np.ones(shape), 0, 1, training=True, seed=seed)


def run_and_check(backend, function, x, dy, p, seed):
    y, pullback = ck.vjp(function, backend.put(x), p, seed=seed)
    p = float(compute_type(x.dtype).type(p))
    kept, unit = draws(x.shape, seed) >= p, 8 * eps(compute_type(x.dtype))
    fill, scale = 0, 1 / (1 - p)
    if function is ck.alpha_dropout:
        fill, scale = LOWEST, ((1 - p) + LOWEST**2 * p * (1 - p)) ** -0.5
    values = np.where(kept, x.astype(float), fill) * scale
    assert_within(
        backend.get(y), values - scale * fill * p, unit * (abs(values) - scale * fill * p)
    )
    dx = backend.call(pullback, dy)
    assert_within(dx, exact := kept * scale * dy.astype(float), unit * abs(exact))
    backward = getattr(ck, f"{function.__name__}_backward")
    assert_same(backend.call(backward, dy, x, p, seed=seed), dx)


@given(
    st.sampled_from(DROPOUTS), shapes, floats, layouts, layouts, st.floats(0.01, 0.99), generators
)
def test_any_view(backend, function, shape, dtype, layout, dy_layout, p, random):
    x, dy = normal(random, shape, dtype, layout), normal(random, shape, dtype, dy_layout)
    run_and_check(backend, function, x, dy, p, int(random.integers(2**63)))


@pytest.mark.parametrize("function", DROPOUTS)
@pytest.mark.parametrize("shape", [(3, 16, 6, 10), (2, 3, 4), (2, 8, 3, 3)], ids=str)
def test_each_plan_for_channels_last(device, launches, function, shape):
    x, dy = (normal(np.random.default_rng(i), shape, np.float16, "channels_last") for i in (0, 1))
    run_and_check(device, function, x, dy, 0.3, 7)
    assert ("channels_last" in launches[0]) == (shape[-1] != 3)
    y, seed = device.put_all(x, np.uint64([7]))
    assert_same(device.get(function(y, seed=seed, out=y)), device.call(function, x.copy(), seed=7))


def test_a_draw_equal_to_p_is_kept(backend):
    u = draws(1, 3).item()
    for p, is_kept in (u, True), (u + 2**-24, False):
        assert (backend.call(ck.dropout, np.ones(1, np.float32), p, seed=3) > 0) == is_kept


@pytest.mark.parametrize("function", DROPOUTS)
def test_the_ends_of_p_and_inference(backend, function):
    x = np.float32([1, -2, np.inf, np.nan])
    backward = getattr(ck, f"{function.__name__}_backward")
    for options in {"p": 0}, {"training": False}:
        assert_same(backend.call(function, x, **options), x)
        assert_same(backend.call(backward, x, x, **options), x)
    assert_same(backend.call(function, x, 1), np.float32([0, 0, 0, np.nan]))


def test_moments_are_kept(backend):
    x = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    assert backend.call(ck.dropout, x + 1, 0.3, seed=0).mean() == pytest.approx(1, abs=0.02)
    y = backend.call(ck.alpha_dropout, x, 0.3, seed=0)
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=0.02)


def test_fresh_seeds_differ_and_reach_the_pullback(backend):
    x, results = backend.put(np.ones(256)), []
    for _ in range(3):
        y, pullback = ck.vjp(ck.dropout, x)
        assert_same(backend.get(pullback(x)), backend.get(y))
        results += backend.get(y).tobytes(), backend.get(ck.dropout(x)).tobytes()
    assert len(set(results)) == 6


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_new_seed_needs_no_new_plan(device, launches, layout):
    x = normal(np.random.default_rng(0), (2, 4, 8), layout=layout)
    for seed in 0, 2**64 - 1, np.int64(5):
        launches.clear()
        run_and_check(device, ck.dropout, x, x, 0.5, seed)
        device.call(ck.dropout, x, 0.5, seed=seed)
    device.call(ck.dropout, x, 0.5)
    assert launches == []


def test_the_values_are_those_of_torch(torch):
    for name in "dropout", "alpha_dropout":
        theirs = getattr(torch.nn.functional, name)(torch.ones(999).double(), 0.3, training=True)
        ours = getattr(ck, name)(np.ones(999), 0.3)
        np.testing.assert_allclose(np.unique(ours), np.unique(theirs.numpy()), 1e-14)


def test_bad_arguments():
    for error, message, options in [
        (ValueError, "p must be from 0 to 1, but got 1.5", {"p": 1.5}),
        (ValueError, "p must be finite", {"p": np.nan}),
        (TypeError, "training must be True or False", {"training": "no"}),
        (TypeError, "seed must be an int", {"seed": 0.5}),
        (ValueError, "seed must be that of the forward pass", {}),
    ]:
        with pytest.raises(error, match=f"dropout_backward: {message}"):
            ck.dropout_backward([1.0], [1.0], **options)
