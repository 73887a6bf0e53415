from fractions import Fraction
from functools import partial
from itertools import product
from math import floor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import assert_parts_within, random_array, wide
from tests.support.arrays import FLOATS, generators, laid_out, layouts, normal, writable_layouts
from tests.support.compare import assert_same, sum_error
from tests.support.peer import assert_agrees_with_torch

GATHERED = [{"mode": "nearest"}, {"align_corners": False}, {"align_corners": True}]
MODES = [{"mode": "nearest"}, {"mode": "nearest-exact"}] + [
    {"mode": mode, "align_corners": aligns, "antialias": antialias}
    for mode, aligns, antialias in product(["linear", "cubic"], [False, True], [False, True])
]
lengths = st.sampled_from([1, 2, 3, 5, 8, 13, 16])
HALF = Fraction(1, 2)


def kernel(x, mode, a):
    x = abs(x)
    if "cubic" not in mode:
        return max(1 - x, 0)
    return (
        (a + 2) * x**3 - (a + 3) * x**2 + 1
        if x < 1
        else a * (x**3 - 5 * x**2 + 8 * x - 4) * (x < 2)
    )


def matrix(inputs, outputs, mode="bilinear", align_corners=False, antialias=False, scale=None):
    rows, step = [], 1 / Fraction(str(scale)) if scale else Fraction(inputs, outputs)
    step = Fraction((inputs - 1) * (outputs > 1), max(outputs - 1, 1)) if align_corners else step
    for i in range(outputs):
        at = i * step if align_corners and not antialias else (i + HALF) * step - HALF
        rows.append(row := [0] * inputs)
        if "nearest" in mode:
            row[floor((i + HALF * (mode != "nearest")) * step)] = 1
        elif antialias:
            width = max(step, 1)
            near = range(max(floor(at - 2 * width), 0), min(floor(at + 2 * width) + 1, inputs))
            weights = [kernel((cell - at) / width, mode, -HALF) for cell in near]
            total = sum(weights)
            row[near.start : near.stop] = [weight / total for weight in weights]
        else:
            for tap in range(floor(at) - 1, floor(at) + 3):
                row[min(max(tap, 0), inputs - 1)] += kernel(tap - at, mode, Fraction(-3, 4))
    return np.array(rows, float)


def assert_product(got, source, matrices):
    def applied(values, matrices):
        for weights in matrices:
            values = np.tensordot(values, weights, (2, 1))
        return values

    terms = applied(np.ones(source.shape), [weights != 0 for weights in matrices])
    total = applied(abs(wide(source)), map(abs, matrices))
    assert_parts_within(
        got, applied(wide(source), matrices), sum_error(terms, got.real.dtype) * total
    )


def run_and_check(backend, x, dy, **options):
    y, pullback = ck.vjp(ck.resize, backend.put(x), dy.shape[2:], **options)
    matrices = [matrix(*pair, **options) for pair in zip(x.shape[2:], dy.shape[2:], strict=True)]
    assert_product(backend.get(y), x, matrices)
    assert_product(backend.call(pullback, dy), dy, [weights.T for weights in matrices])


@pytest.mark.parametrize("modes", [GATHERED, MODES], ids=["gathered", "all"])
@given(st.data(), st.sampled_from([*FLOATS, np.dtype("c8")]), layouts, layouts, generators)
def test_any_size(backend, modes, data, dtype, layout, dy_layout, random):
    options = data.draw(st.sampled_from(modes))
    rank = data.draw(st.integers(1, 3)) if "mode" in options else 2
    planes = data.draw(st.sampled_from([(1, 1), (3, 3), (2, 8)]))
    x, dy = ((*planes, *data.draw(st.tuples(*[lengths] * rank))) for _ in range(2))
    x, dy = random_array(random, x, dtype, layout), random_array(random, dy, dtype, dy_layout)
    run_and_check(backend, x, dy, **options)


SEPARABLE = {
    "many rows": ((8, 9, 16, 16), (32, 32), "contiguous", "f2"),
    "several tiles in a row": ((1, 2, 3, 200), (4, 700), "contiguous", "f4"),
    "several windows": ((1, 1, 12000), (2,), "contiguous", "f4"),
    "several tiles of channels": ((2, 72, 5, 6), (9, 13), "channels_last", "f2"),
    "odd channels": ((1, 67, 9, 4), (5, 7), "channels_last", "f8"),
}


@pytest.mark.parametrize(("shape", "size", "layout", "dtype"), SEPARABLE.values(), ids=SEPARABLE)
def test_each_plan_of_the_separable_kernel(device, launches, shape, size, layout, dtype):
    random = np.random.default_rng(0)
    x, dy = (normal(random, s, np.dtype(dtype), layout) for s in (shape, shape[:2] + size))
    run_and_check(device, x, dy, mode="cubic", antialias=True)
    assert sum(name.startswith("resize_separable") for name in launches) == 2


@pytest.mark.parametrize("sizes", [(300, 2), (2, 300), (900, 600)], ids=str)
def test_aligned_corners_spread_a_tiles_sources(device, sizes):
    x, dy = (normal(np.random.default_rng(0), (1, 2, n), np.dtype("f4")) for n in sizes)
    run_and_check(device, x, dy, mode="cubic", align_corners=True)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_sparse_gradient(device, launches, mode):
    random = np.random.default_rng(0)
    run_and_check(device, normal(random, (1, 2, 40, 50)), normal(random, (1, 2, 3, 4)), mode=mode)
    assert launches[-1].startswith("resize_separable")


@given(lengths, st.sampled_from([0.3, 0.5, 1.1, 1.5, 2, 2.7]), st.sampled_from(MODES), generators)
def test_a_scale_factor_sets_the_positions(backend, size, scale, options, random):
    x = normal(random, (1, 2, size + 3))
    y, pullback = ck.vjp(ck.resize, backend.put(x), scale_factor=scale, **options)
    weights = matrix(size + 3, floor((size + 3) * scale), scale=scale, **options)
    assert_product(y := backend.get(y), x, [weights])
    assert_product(backend.call(pullback, y), y, [weights.T])


def test_known_values(backend):
    def resized(values, **options):
        return backend.call(ck.resize, np.float32([[values]]), **options)[0, 0]

    assert resized([0, 6, 12], scale_factor=1.5, mode="linear") == pytest.approx([0, 3, 7, 11])
    assert resized([0, 6, 12], size=4, mode="linear").tolist() == [0, 3.75, 8.25, 12]
    plain, smooth = (
        resized([0, 0, 1, 1], size=8, mode="cubic", antialias=a) for a in (False, True)
    )
    assert plain[1:4].tolist() == [-0.03515625, -0.10546875, 0.2265625]
    assert smooth[1:4] == pytest.approx([-0.0218978, -0.0687023, 0.203125], abs=1e-7)
    x, dy = (
        np.ones((2, 1, 1, 2, 3), "f4"),
        np.broadcast_to(np.arange(6, dtype="f4"), (2, 1, 2, 4, 6)),
    )
    assert (
        backend.call(ck.resize_backward, dy, x, (2, 4, 6), mode="trilinear") == [5, 20, 35]
    ).all()


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8"])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_nearest_keeps_a_label_maps_dtype(backend, dtype, layout):
    x = laid_out(np.random.default_rng(0).integers(2**62, size=(1, 16, 3, 4)).astype(dtype), layout)
    y, pullback = ck.vjp(ck.resize, backend.put(x), scale_factor=2, mode="nearest-exact")
    assert y.dtype == dtype
    assert (backend.get(y) == x.repeat(2, 2).repeat(2, 3)).all()
    assert_same(backend.call(pullback, np.ones(y.shape, "f4")), np.full(x.shape, 4, "f4"))
    assert ck.resize(backend.put(x), 2).dtype == np.float64


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("options", GATHERED, ids=str)
def test_each_plan_of_long_gradients(device, launches, layout, options):
    random = np.random.default_rng(0)
    x, dy = (normal(random, (1, 4, *size), layout=layout) for size in ((1, 2), (50, 70)))
    run_and_check(device, x, dy, **options)
    assert launches[-1].endswith(" 32>")


@pytest.mark.parametrize("options", MODES[2:], ids=str)
@given(st.tuples(*[st.integers(2, 30)] * 4), generators)
def test_images_agree_with_torch(torch, native, options, sizes, random):
    arrays = {"x": random.normal(size=(2, 3, *sizes[:2]))}
    options = options | {"mode": "bi" + options["mode"], "size": sizes[2:]}
    theirs = partial(torch.nn.functional.interpolate, **options)
    assert_agrees_with_torch(native, ck.resize, theirs, arrays, **options)


@pytest.mark.parametrize("scale", [0.37, 1.5, np.pi])
@pytest.mark.parametrize(
    ("mode", "rank", "antialias"),
    [
        ("linear", 1, False),
        ("trilinear", 3, False),
        ("bicubic", 2, True),
        ("nearest-exact", 2, False),
    ],
)
def test_scale_factors_agree_with_torch(torch, native, mode, rank, antialias, scale):
    arrays = {"x": np.random.default_rng(0).normal(size=(1, 2, *(7, 9, 11)[:rank]))}
    options = {"mode": mode, "antialias": antialias, "scale_factor": scale + 0.01 * ("-" in mode)}
    theirs = partial(torch.nn.functional.interpolate, **options)
    assert_agrees_with_torch(native, ck.resize, theirs, arrays, **options)


@pytest.mark.parametrize("size", [(14,), (3, 20), (2, 9, 5)], ids=str)
def test_nearest_agrees_with_torch(torch, native, size):
    interpolate = torch.nn.functional.interpolate
    arrays = {"x": np.random.default_rng(0).normal(size=(2, 3, *[7] * len(size)))}
    options = {"size": size, "mode": "nearest"}
    assert_agrees_with_torch(native, ck.resize, lambda x: interpolate(x, size), arrays, **options)


@pytest.mark.parametrize("options", MODES, ids=str)
def test_the_same_size_changes_nothing(backend, options):
    x = np.float32([[[[1, np.inf, 0.1], [np.nan, -np.inf, 3]]]])
    assert_same(backend.call(ck.resize, x, (2, 3), **options), x)
    np.testing.assert_allclose(backend.call(ck.resize_backward, x, x, (2, 3), **options), x, 2e-7)


@given(writable_layouts, generators)
def test_any_out(backend, layout, random):
    x, dy = normal(random, (2, 4, 3, 3), layout="channels_last"), normal(random, (2, 4, 5, 5))
    y, dx = backend.put_all(laid_out(dy, layout), laid_out(x, layout))
    ck.resize(backend.put(x), 5, out=y)
    ck.resize_backward(*backend.put_all(dy, x), 5, out=dx)
    assert_product(backend.get(y), x, [matrix(3, 5)] * 2)
    assert_product(backend.get(dx), dy, [matrix(3, 5).T] * 2)
    assert ck.resize(backend.put(x), 5).strides == laid_out(dy, "channels_last").strides


def test_empty(backend):
    y, pullback = ck.vjp(ck.resize, backend.put(np.ones((0, 2, 3, 3))), 4)
    assert (y.shape, pullback(y).shape) == ((0, 2, 4, 4), (0, 2, 3, 3))


BY = {"size": None}
BAD = [
    ((1, 1, 4), {}, ValueError, r"x must have 4 axes \(N, C, H, W\)"),
    ((1, 1), {"mode": "nearest"}, ValueError, "x must have 3, 4 or 5 axes"),
    ((1, 1, 0, 2), {}, ValueError, "every spatial axis needs a cell"),
    ((1, 1, 2, 2), {"size": (2, 0)}, ValueError, "size must be a positive int or 2 of them"),
    ((1, 1, 2, 2), {"size": 2.5}, TypeError, "size must be an int or 2 ints"),
    ((1, 1, 2, 2), {"size": 2**62}, ValueError, f".* must not exceed {2**60}"),
    ((1, 1, 2, 2), {"mode": "area"}, ValueError, "mode must be 'nearest' or .*, not 'area'"),
    ((1, 1, 2, 2), {"size": None}, ValueError, "takes size or scale_factor, but got neither"),
    ((1, 1, 2, 2), {"scale_factor": 2}, ValueError, "takes size or scale_factor, but got both"),
    (
        (1, 1, 2, 2),
        BY | {"scale_factor": 0.4},
        ValueError,
        r"scale_factor 0.4 leaves no cell of \(2, 2\)",
    ),
    (
        (1, 1, 2, 2),
        BY | {"scale_factor": np.nan},
        ValueError,
        "scale_factor must be a positive number",
    ),
    ((1, 1, 2, 2), BY | {"scale_factor": "2"}, TypeError, "scale_factor must be a real number"),
    ((1, 1, 2, 2), BY | {"scale_factor": 1e308}, ValueError, "2 cells times .* must not exceed"),
    ((1, 1, 2), {"mode": "nearest", "antialias": True}, ValueError, "antialias must be False"),
    ((1, 1, 2), {"mode": "nearest", "align_corners": True}, ValueError, "align_corners must be"),
]


@pytest.mark.parametrize(("shape", "options", "error", "message"), BAD, ids=[b[3] for b in BAD])
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=f"resize: {message}"):
        ck.resize(np.ones(shape), **{"size": 3} | options)


@pytest.mark.huge
def test_past_2_to_the_32_elements(gpu):
    x = gpu.cupy.zeros((1025, 4, 512, 512), np.float16)
    x[-1] = 1
    y, pullback = ck.vjp(ck.resize, x, 1024)
    assert (y[-1] == 1).all()
    assert (pullback(y) == 4 * x).all()
