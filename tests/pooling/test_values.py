from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.pooling.oracle import Axis, Pool, pools
from tests.support.arrays import FLOATS, floats, generators, layouts, normal, writable_layouts
from tests.support.compare import assert_same

INF, NAN = np.inf, np.nan
channels = st.sampled_from([1, 3, 4, 8])


def with_ties(random, shape, dtype, layout):
    """Few distinct values, so that the choice among equal maxima shows."""
    x = normal(random, shape, dtype, layout)
    if layout != "broadcast":
        x[...] = random.choice([-INF, -1, -0.0, 0, 2], shape, p=[0.5, 0.2, 0.1, 0.1, 0.1])
    return x


@given(pools(), channels, floats, layouts, layouts, generators)
def test_any_window_of_any_view(backend, pool, channels, dtype, layout, dy_layout, random):
    make = with_ties if pool.kind == "max" else normal
    x = make(random, (2, channels, *pool.sizes), dtype, layout)
    pool.run_and_check(backend, x, normal(random, pool.pooled_shape(x), dtype, dy_layout))


@given(st.sampled_from(["max", "avg"]), layouts, writable_layouts, generators)
def test_any_out(backend, kind, layout, out_layout, random):
    pool = Pool(kind, (Axis(4, 2, 2), Axis(4, 2, 2)))
    x, dy = normal(random, (2, 4, 4, 4), layout=layout), normal(random, (2, 4, 2, 2))
    y, dx, again = (backend.put(normal(random, a.shape, layout=out_layout)) for a in (dy, x, x))
    forward, backward = pool.functions
    assert forward(backend.put(x), 2, out=y) is y
    assert backward(*backend.put_all(dy, x), 2, out=dx) is dx
    pool.check(x, dy, backend.get(y), backend.get(dx))
    ck.vjp(forward, backend.put(x), 2)[1](backend.put(dy), out=again)
    assert_same(backend.get(again), backend.get(dx))


def test_out_may_be_an_input(backend):
    pool, random = Pool("max", (Axis(8, 3, 1, 1, 1),)), np.random.default_rng(0)
    x, dy = normal(random, (2, 2, 3, 8))
    y, dx = backend.put_all(x, dy)
    _, pullback = ck.vjp(ck.max_pool, y, **pool.options, out=y)
    pool.check(x, dy, backend.get(y), backend.get(pullback(dx, out=dx)))


@pytest.mark.parametrize(
    ("x", "y", "dx"),
    [
        ([1, 3, 2], [3, 3], [0, 2, 0]),
        ([0, NAN], [NAN], [0, 1]),
        ([NAN, NAN, INF], [NAN, NAN], [1, 1, 0]),
        ([-INF, -INF], [-INF], [1, 0]),
        ([5, 5], [5], [1, 0]),
    ],
)
def test_maxima_by_hand(backend, x, y, dx):
    x, y, dx = (np.float32([[row]]) for row in (x, y, dx))
    assert_same(backend.call(ck.max_pool, x, 2, stride=1), y)
    assert_same(backend.call(ck.max_pool_backward, np.ones_like(y), x, 2, stride=1), dx)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("window", [3, 70])
def test_nan_and_infinity_stay_in_their_windows(backend, kind, window):
    pool, random = Pool(kind, (Axis(400, window, 2, 1, 1),)), np.random.default_rng(1)
    x = normal(random, (1, 2, 400))
    dy = normal(random, pool.pooled_shape(x))
    x[0, 0, [0, 130, 131, 399]], dy[0, 1, [0, 70, -1]] = [INF, NAN, NAN, -INF], [INF, NAN, -INF]
    pool.run_and_check(backend, x, dy)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_mean_of_equal_whole_numbers_is_exact(backend, dtype):
    y = backend.call(ck.avg_pool, np.full((1, 1, 49, 2), 3, dtype), (49, 1))
    assert_same(y, np.full((1, 1, 1, 2), 3, dtype))


def test_half_sums_do_not_overflow(backend):
    x = np.full((1, 2, 8, 8), 60000, np.float16)
    for size in (1, 3, 4):
        assert_same(backend.call(ck.adaptive_avg_pool, x, size), x[..., :size, :size])


@pytest.mark.parametrize("outputs", [1, 3])
def test_long_sums_of_equal_terms(backend, outputs):
    pool = Pool("adaptive", (Axis(200000, outputs, 1),))
    x = np.full((1, 2, 200000), 0.1, np.float32)
    np.testing.assert_allclose(backend.call(ck.adaptive_avg_pool, x, **pool.options), 0.1, 1e-6)


def test_every_small_axis_is_taken_or_refused_as_the_definition_says():
    for *numbers, ceil_mode in product(
        *[(1, 2, 5), (1, 2, 3), (1, 2, 4)], *[(0, 1, 3)] * 2, (1, 3), (0, 1)
    ):
        pool = Pool("avg", (Axis(*numbers),), bool(ceil_mode))
        x = np.arange(1.0, 1 + pool.sizes[0])[None, None]
        if pool.axes[0].is_valid(ceil_mode):
            pool.check(x, np.ones(pool.pooled_shape(x)), ck.avg_pool(x, **pool.options), None)
        else:
            with pytest.raises(ValueError, match=r"only padding|the window spans"):
                ck.avg_pool(x, **pool.options)


@pytest.mark.parametrize(
    ("size", "window", "options", "pair"),
    [
        (5, 2, {"stride": 1}, (0, 1)),
        (6, 3, {"stride": 2}, (0, 1)),
        (7, 3, {"stride": 2}, (1, 1)),
        (7, 1, {"stride": 4}, (0, 0)),
        (5, 2, {"stride": 1, "dilation": 3}, (1, 2)),
    ],
)
def test_same_padding(size, window, options, pair):
    x = np.arange(1.0, size + 1)[None, None]
    for ceil_mode in (False, True):
        y = ck.avg_pool(x, window, padding="same", ceil_mode=ceil_mode, **options)
        assert y.shape[2] == -(-size // options["stride"])
        assert_same(y, ck.avg_pool(x, window, padding=[pair], **options))


def test_ways_to_write_sizes():
    x = np.random.default_rng(2).normal(size=(1, 1, 6, 7))
    expected = ck.max_pool(x, (3, 3), stride=(3, 3), padding=[(1, 1), (2, 2)])
    for padding in ((1, 2), np.array([1, 2]), [1, [2, np.int8(2)]], np.array([[1, 1], [2, 2]])):
        assert_same(ck.max_pool(x, np.int64(3), padding=padding), expected)
    assert_same(ck.max_pool(x, [2, 2], padding="valid"), ck.max_pool(x, 2))
    assert_same(ck.adaptive_avg_pool(x, (None, 2)), ck.adaptive_avg_pool(x, [6, 2]))


@pytest.mark.parametrize(
    ("shape", "pooled"), [((0, 3, 4), (0, 3, 2)), ((2, 0, 4), (2, 0, 2)), ((2, 3, 0), (2, 3, 0))]
)
def test_empty(backend, shape, pooled):
    x, y = np.zeros(shape), np.zeros(pooled)
    for function in (ck.max_pool, ck.avg_pool):
        got, pullback = ck.vjp(function, backend.put(x), 2, padding="same")
        assert_same(backend.get(got), y)
        assert_same(backend.call(pullback, y), x)


BAD = [
    ((4, 4), {}, ValueError, r"x must have 3, 4 or 5 axes .* but has shape \(4, 4\)"),
    ((1, 1, 4, 9), {"window": 5}, ValueError, "the window spans 5 cells of axis 2, but that has 4"),
    ((1, 1, 4), {"dilation": 4}, ValueError, "spans 5 cells of axis 2, but that has 4"),
    ((1, 1, 4), {"window": (2, 2, 2)}, ValueError, r"must be .* 1 of them, not \(2, 2, 2\)"),
    ((1, 1, 4), {"window": 2.0}, TypeError, "window must be an int or 1 ints, not 2.0"),
    ((1, 1, 4), {"stride": 0}, ValueError, "stride must be a positive int"),
    ((1, 1, 4), {"padding": (1, 1)}, ValueError, r"each of the 1 spatial axes, but is \(1, 1\)"),
    ((1, 1, 4), {"padding": [(1, 1, 1)]}, ValueError, "one int or .* pair for each"),
    ((1, 1, 4), {"padding": -1}, ValueError, "padding must not be negative, but is -1"),
    ((1, 1, 4), {"padding": 0.5}, TypeError, "padding must be an int.* not 0.5"),
    ((1, 1, 4), {"padding": "full"}, ValueError, "padding must be 'valid' or 'same', not 'full'"),
    (
        (1, 1, 4),
        {"padding": 2},
        ValueError,
        r"output 0 of axis 2 would hold only padding.*\(2, 2\)",
    ),
    ((1, 1, 4), {"padding": [(0, 2)]}, ValueError, "output 2 of axis 2 would hold only padding"),
    ((1, 1, 4), {"stride": 2**70}, ValueError, f"{2**70} cells .* but the limit is {2**60}"),
    ((1, 1, 4), {"ceil_mode": None}, TypeError, "ceil_mode must be True or False, not None"),
]


@pytest.mark.parametrize(("shape", "options", "error", "message"), BAD, ids=[b[3] for b in BAD])
def test_bad_windows(shape, options, error, message):
    for function in (ck.max_pool, ck.avg_pool):
        with pytest.raises(error, match=f"{function.__name__}: .*{message}"):
            function(np.ones(shape), **{"window": 2} | options)


def test_bad_adaptive_sizes_and_gradients():
    x = np.ones((1, 1, 4, 4))
    with pytest.raises(ValueError, match=r"output_size must be .* 2 of them, not \(2, 0\)"):
        ck.adaptive_avg_pool(x, (2, 0))
    with pytest.raises(ValueError, match=r"every spatial axis needs a cell.* \(1, 1, 0, 4\)"):
        ck.adaptive_avg_pool(x[:, :, :0], 1)
    with pytest.raises(ValueError, match=r"dy has shape \(1, 1, 4, 4\), but .* \(1, 1, 2, 2\)"):
        ck.max_pool_backward(x, x, 2)
