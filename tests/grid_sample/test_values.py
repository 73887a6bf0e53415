from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._ops.grid_sample import cuda
from cupy_kernels._ops.grid_sample.problem import PADDINGS
from tests.conv.oracle import assert_parts_within, random_array, wide
from tests.support.arrays import BFLOAT16, generators, laid_out, layouts
from tests.support.compare import assert_accurate_overall, assert_same, sum_error
from tests.support.peer import assert_agrees_with_torch

OPTIONS = [
    {"mode": mode, "padding_mode": padding, "align_corners": aligns}
    for mode, padding, aligns in product(["bilinear", "nearest"], PADDINGS, [False, True])
]
# Of x and of the grid.
DTYPES = [("f4", "f4"), ("f8", "f8"), ("f2", "f4"), (BFLOAT16, BFLOAT16), ("c8", "f4")]


def hats(values, size, mode="bilinear", padding_mode="zeros", align_corners=False):
    """Each point's weight on each cell of an axis, and its derivative by the grid's value."""
    scale = (size - align_corners) / 2
    slope = np.full(values.shape, scale)
    if padding_mode == "reflection":
        turn = (values + 1) % 4
        values, slope = 1 - abs(turn - 2), np.where(turn > 2, -slope, slope)
    at = values * scale + (size - 1) / 2
    if padding_mode != "zeros":
        at, slope = at.clip(0, size - 1), slope * ((at > 0) & (at < size - 1))
    gaps = (at if mode == "bilinear" else np.rint(at))[..., None] - np.arange(size)
    rises = 1.0 * ((gaps >= -1) & (gaps < 0)) - ((gaps >= 0) & (gaps < 1))
    return np.maximum(1 - abs(gaps), 0), rises * slope[..., None] * (mode == "bilinear")


def matrix(factors):
    """(image, point, cell)."""
    result = factors[0]
    for factor in factors[1:]:
        result = (result[..., None] * factor[..., None, :]).reshape(*factor.shape[:2], -1)
    return result


def check(backend, x, grid, dy, **options):
    y, pullback = ck.vjp(ck.grid_sample, *backend.put_all(x, grid), **options)
    y, dx, dgrid = backend.get(y), *backend.call(pullback, dy)
    assert (y.dtype, dx.dtype, dgrid.dtype) == (x.dtype, x.dtype, grid.dtype)
    points = wide(grid).reshape(len(x), -1, x.ndim - 2)[..., ::-1]
    axes = [hats(points[..., a], size, **options) for a, size in enumerate(x.shape[2:])]
    cells, upstream = (wide(a).reshape(*a.shape[:2], -1) for a in (x, dy))

    def assert_sum(got, subscripts, weights, *arrays):
        # A weight's error is absolute, and in float64 so is that of a position.
        exact = np.einsum(subscripts, weights, *arrays)
        total = np.einsum(subscripts, (weights != 0) * abs(weights).max(), *map(abs, arrays))
        spread = max(x.shape[2:]) if got.real.dtype == np.float64 else 1
        allowed = spread * sum_error(dy.size, got.real.dtype) * total
        exact = exact if got.dtype.kind == "c" else exact.real
        assert_parts_within(got, exact.reshape(got.shape), allowed.reshape(got.shape))

    weights = matrix([hat for hat, _ in axes])
    assert_sum(y, "npi,nci->ncp", weights, cells)
    assert_sum(dx, "npi,ncp->nci", weights, upstream)
    for a in range(len(axes)):
        rises = matrix([pair[b == a] for b, pair in enumerate(axes)])
        assert_sum(dgrid[..., -1 - a], "npi,nci,ncp->np", rises, cells, upstream.conj())
    return dx


@pytest.mark.parametrize("rank", [2, 3])
@given(st.data(), st.sampled_from(OPTIONS), st.sampled_from(DTYPES), layouts, layouts, generators)
def test_any_grid(backend, rank, data, options, dtypes, layout, other_layout, random):
    sizes, points = (data.draw(st.tuples(*[st.integers(1, 7)] * rank)) for _ in range(2))
    planes, (dtype, grid_dtype) = (2, data.draw(st.sampled_from([5, 8]))), map(np.dtype, dtypes)
    x, dy = (
        random_array(random, planes + sizes, dtype, layout),
        random_array(random, planes + points, dtype, other_layout),
    )
    check(
        backend,
        x,
        random_array(random, (2, *points, rank), grid_dtype, other_layout),
        dy,
        **options,
    )


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_agrees_with_torch(torch, native, rank, options):
    random = np.random.default_rng(0)
    x, grid = (
        random.normal(size=(2, 3, *(4, 5, 6)[-rank:])),
        random.normal(0, 2, (2, *[4] * rank, rank)),
    )
    theirs = partial(torch.nn.functional.grid_sample, **options)
    assert_agrees_with_torch(native, ck.grid_sample, theirs, {"x": x, "grid": grid}, **options)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("size", [2, 30], ids=["a warp for each cell", "a lane for each cell"])
def test_many_points_on_one_cell(device, layout, size):
    random = np.random.default_rng(0)
    x, dy = (random_array(random, (2, 8, n, n), np.dtype("f4"), layout, mean=1) for n in (size, 40))
    grid = random.normal(1, 1, (2, 40, 40, 2)).astype("f4")
    dx = check(device, x, grid, dy, padding_mode="border")
    exact = ck.grid_sample_backward(*map(wide, (dy, x, grid)), padding_mode="border").dx
    assert_accurate_overall(dx, exact)
    assert_same(device.call(ck.grid_sample_backward, dy, x, grid, padding_mode="border")[0], dx)


def test_a_batch_too_large_for_one_sort(device, launches, monkeypatch):
    monkeypatch.setattr(cuda, "MOST_POINTS", 20)
    x, grid, dy = map(
        partial(np.random.default_rng(0).normal, 0, 1), [(3, 2, 4, 4), (3, 3, 3, 2), (3, 2, 3, 3)]
    )
    check(device, x, grid, dy)
    assert sum(name.startswith("grid_sample_dx") for name in launches) == 2


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_nan_and_huge_values_read_nothing_out_of_bounds(backend, options):
    values = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, 0])
    x, grid = (
        np.float32([[[[1, 2], [1, 2]]]]),
        np.stack([values, 0 * values[-1:].repeat(7)], -1)[None, None],
    )
    y, pullback = ck.vjp(ck.grid_sample, *backend.put_all(x, grid), **options)
    middle = 1.5 if options["mode"] == "bilinear" else 1
    expected = {
        "zeros": [np.nan, 0, 0, 0, 0, 0, middle],
        "border": [np.nan, 2, 1, 2, 1, 2, middle],
        "reflection": [np.nan] * 3 + [middle] * 4,
    }[options["padding_mode"]]
    assert_same(backend.get(y).ravel(), np.float32(expected))
    dx, dgrid = backend.call(pullback, np.ones(y.shape, "f4"))
    assert dx.sum() == np.count_nonzero(np.nan_to_num(expected))
    is_nan = np.isnan(expected) & (options["mode"] == "bilinear")
    assert (np.isnan(dgrid[0, 0]) == is_nan[:, None]).all()


def test_the_border_has_no_slope(backend):
    x, grid = np.float32([[[[0, 1, 2, 3]]]]), np.float32([[[[1, 0]]]])
    options = {"padding_mode": "border", "align_corners": True}
    assert not backend.call(ck.grid_sample_backward, x[..., 1:2], x, grid, **options)[1].any()


def test_positions_are_never_half_numbers(backend):
    x, grid = np.float16([[[[0, 1] * 512]]]), np.float16([[[[0.5 + 2**-11, 0]]]])
    assert backend.call(ck.grid_sample, x, grid).item() == 0.25
    assert backend.call(ck.grid_sample, x, [[[[0.5 + 2**-13, 0]]]]).item() == 0.4375


def test_a_list_beside_complex_images_stays_real(backend):
    y, pullback = ck.vjp(ck.grid_sample, backend.put(np.complex64([[[[0, 4j]]]])), [[[[0, 0]]]])
    assert backend.get(y).item() == 2j
    assert pullback(y).dgrid.dtype == np.float32


def test_the_result_has_the_layout_of_x(backend):
    x = laid_out(np.ones((2, 3, 4, 4)), "channels_last")
    assert ck.grid_sample(*backend.put_all(x, np.zeros((2, 4, 4, 2)))).strides == x.strides


@pytest.mark.parametrize(("channels", "rows"), [(0, 2), (2, 0)])
def test_empty(backend, channels, rows):
    x, grid = backend.put_all(np.ones((1, channels, 3, 3)), np.ones((1, rows, 2, 2)))
    y, pullback = ck.vjp(ck.grid_sample, x, grid)
    assert y.shape == (1, channels, rows, 2)
    assert not any(backend.get(gradient).any() for gradient in pullback(y))


BAD = [
    (
        {"x": np.ones((1, 2, 3))},
        ValueError,
        r"x must be \(N, C, H, W\) .* but has shape \(1, 2, 3\)",
    ),
    ({"x": np.ones((1, 1, 0, 3))}, ValueError, "x must be .* with a cell on every spatial axis"),
    (
        {"grid": np.ones((1, 2, 4, 4))},
        ValueError,
        r".* grid of shape \(1, H, W, 2\), .* \(1, 2, 4, 4\)",
    ),
    ({"grid": np.ones((2, 4, 4, 2))}, ValueError, r".* but that has shape \(2, 4, 4, 2\)"),
    ({"grid": np.broadcast_to(0.0, (1, 2**16, 2**15, 2))}, ValueError, "an image may have"),
    ({"grid": np.ones((1, 4, 4, 2), "f4")}, TypeError, "grid is float32, but x is float64"),
    ({"grid": np.ones((1, 4, 4, 2), complex)}, TypeError, "grid (must be real|is complex)"),
    ({"grid": [[[[1j, 0]]]]}, TypeError, "grid (must be real|is complex)"),
    ({"mode": "bicubic"}, ValueError, "mode must be 'bilinear' or 'nearest', not 'bicubic'"),
    ({"padding_mode": "wrap"}, ValueError, "padding_mode must be 'zeros' or"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD, ids=[b[2] for b in BAD])
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=f"grid_sample: {message}"):
        ck.grid_sample(**{"x": np.ones((1, 1, 3, 3)), "grid": np.ones((1, 4, 4, 2))} | changes)
