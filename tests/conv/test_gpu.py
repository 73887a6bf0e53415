"""Agreement with PyTorch, and what only a real GPU can show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from tests.conv.oracle import ALGOS, Axis, Layer, check, layers, random_array, results, square, wide
from tests.support.arrays import generators
from tests.support.compare import assert_accurate_overall, assert_same
from tests.support.peer import assert_agrees_with_torch
from tests.support.streams import delayed_stream


@given(layers(), st.booleans(), st.sampled_from(ALGOS), st.sampled_from("dD"), generators)
def test_agrees_with_torch(torch, native, layer, is_transposed, algo, dtype, random):
    functional, rank = torch.nn.functional, len(layer.axes)
    x, w, y = layer.arrays(random, np.dtype(dtype))
    x, y = (y, x) if is_transposed else (x, y)
    options = layer.transposed_options if is_transposed else layer.options
    shared = {key: value for key, value in options.items() if key not in ("padding", "flip")}
    edges = [pad for axis in reversed(layer.axes) for pad in (axis.low, axis.high)]

    def theirs(x, w, bias):
        w = w.flip(list(range(2, w.ndim))) if layer.flip else w
        if not is_transposed:
            return getattr(functional, f"conv{rank}d")(functional.pad(x, edges), w, bias, **shared)
        whole = getattr(functional, f"conv_transpose{rank}d")(x, w, bias, **shared)
        return whole[(..., *(slice(axis.low, axis.low + axis.size) for axis in layer.axes))]

    arrays = {"x": x, "w": w, "bias": random_array(random, y.shape[1:2], x.dtype)}
    ours = ck.conv_transpose if is_transposed else ck.conv
    assert_agrees_with_torch(native, ours, theirs, arrays, **options, algo=algo)


LARGE = {
    "dense": Layer(square(28, 3), 128, 128, images=16),
    "strided": Layer(square(31, 3, 2), 75, 99, images=12),
    "1x1": Layer(square(28, 1), 256, 64, images=16),
    "stem": Layer(square(96, 7, 2), 3, 64, images=8),
    "depthwise": Layer(square(28, 5), 1, 1, 96, images=16),
    "many images": Layer((Axis(3, 2),), 9, 9, images=70_000),
    "many groups": Layer((Axis(5, 2),), 1, 1, 70_000),
    "many channels": Layer((Axis(2, 1),), 70_000, 5),
}


@pytest.mark.parametrize("layer", LARGE.values(), ids=LARGE)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_large_layers_give_right_and_repeatable_bits(gpu, layer, dtype, layout):
    x, w, dy = layer.arrays(np.random.default_rng(0), dtype, [layout] * 3, mean=0.1, scale=0.2)
    first, again = (results(gpu, ck.conv, x, w, None, dy, **layer.options) for _ in range(2))
    y, pullback = ck.vjp(ck.conv, wide(x), wide(w), **layer.options)
    for got, other, exact in zip(first, again, (y, *pullback(wide(dy))[:2]), strict=False):
        assert_same(got, other)
        assert_accurate_overall(got, exact)


@pytest.mark.parametrize("algo", ALGOS)
def test_more_groups_than_65535(gpu, algo):
    layer = LARGE["many groups"]
    check(gpu, layer, *layer.arrays(np.random.default_rng(0), "f"), algo=algo)


def test_streams(gpu):
    random = np.random.default_rng(0)
    x, w, dy = gpu.put_all(*Layer(square(14, 3), 32, 32).arrays(random, "f"))

    def chain():
        y, pullback = ck.vjp(ck.conv, x.copy(), w.copy(), w[:, 0, 0, 0].copy(), padding=1)
        return ck.conv(y, w[:, :1], groups=32, activation="relu"), *pullback(dy.copy())

    for late, plain in zip(delayed_stream(gpu.cupy, chain), chain(), strict=True):
        assert_same(gpu.get(late), gpu.get(plain))


@pytest.mark.parametrize(
    "layer",
    [Layer(square(56, 3), 64, 64, images=32), Layer(square(7, 3), 512, 512), *LARGE.values()],
    ids=str,
)
def test_workspace_is_a_small_multiple_of_the_operands(gpu, layer):
    x, w, dy = arrays = [gpu.cupy.zeros(shape, np.float16) for shape in layer.shapes]
    for work in (
        lambda: ck.conv(x, w, **layer.options),
        lambda: ck.conv_backward(dy, x, w, **layer.options),
    ):
        pool = gpu.cupy.cuda.MemoryPool()
        with gpu.cupy.cuda.using_allocator(pool.malloc):
            work()
        # One part of that is the results.
        assert pool.total_bytes() <= 5 * sum(array.nbytes for array in arrays) + 2**24


@pytest.mark.huge
@pytest.mark.parametrize(
    ("groups", "algo", "is_last"),
    [
        (1, "auto", False),
        (1, "auto", True),
        (16, "auto", False),
        (16, "auto", True),
        (16, "direct", False),
    ],
)
def test_past_2_to_the_32_elements(gpu, groups, algo, is_last):
    """Only the first and the last image hold anything, so that two images give the answer."""
    cupy, images, random = gpu.cupy, 1025, np.random.default_rng(0)
    layer = Layer((Axis(512, 1), Axis(512, 2, 1, 1)), 16 // groups, 16 // groups, groups)
    x, w, dy = (random.integers(-1, 2, shape).astype(np.float16) for shape in layer.shapes)

    def spread(ends):
        whole = cupy.zeros(
            (images, 512, 512, 16) if is_last else (images, 16, 512, 512), ends.dtype
        )
        whole = whole.transpose(0, 3, 1, 2) if is_last else whole
        whole[:: images - 1] = cupy.asarray(ends)
        return whole

    y, pullback = ck.vjp(ck.conv, spread(x), cupy.asarray(w), **layer.options, algo=algo)
    assert y.size > 2**32
    dx, dw, _ = pullback(spread(dy))
    exact, exact_pullback = ck.vjp(ck.conv, x, w, **layer.options)
    for got, expected in zip((y, dx), (exact, exact_pullback(dy).dx), strict=True):
        assert_same(got[:: images - 1].get(), expected)
        assert not got[1:-1:37].any()
    assert_same(dw.get(), exact_pullback(dy).dw)
