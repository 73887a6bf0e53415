"""The path whose work follows the window, and the choice of it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupy_kernels as ck
from cupy_kernels._ops.psa.cuda.windowed import plan
from cupy_kernels._ops.psa.problem import Psa, Window
from tests.psa.problems import MODES, cases, make_case, run
from tests.support.arrays import FLOATS, laid_out, layouts, writable_layouts
from tests.support.compare import assert_accurate_overall, assert_same

both_modes = pytest.mark.parametrize("mode", MODES)
# Each other type would compile a dozen more kernels.
two_types = st.sampled_from(FLOATS[::2])
tile_shapes = st.sampled_from([(2, 2), (1, 3), (3, 2), (8, 8)])


def moving(case):
    return not case.options["compact"]


@given(
    case=cases(two_types, layouts).filter(moving),
    tile=tile_shapes,
    limit=st.sampled_from([2**29, 2**13]),
    out_layout=writable_layouts,
)
def test_any_strides_tiles_and_chunks(device, launches, take_path, case, tile, limit, out_layout):
    take_path("windowed", TILE_SHAPES=[tile], CHUNK_BYTES=limit)
    launches.clear()
    out = device.put(laid_out(np.full_like(case.x, np.nan), out_layout))
    dy, x, attention = device.put_all(case.dy, case.x, case.attention)
    _, pullback = ck.vjp(ck.psa, x, attention, **case.options, out=out)
    case.check(*map(device.get, (out, *pullback(dy))))
    assert any(name.startswith("psa_patch_fold") for name in launches)


@both_modes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_whole_results_are_accurate(device, take_path, dtype, mode):
    take_path("windowed")
    case = make_case((1, 35, 19, 21), dtype, mask_size=(4, 11), mode=mode)
    for got, (exact, _) in zip(run(device, case), case.exact(), strict=True):
        assert_accurate_overall(got, exact)


@both_modes
def test_rows_of_a_patch_longer_than_a_warp(device, take_path, mode):
    take_path("windowed")
    case = make_case((1, 2, 10, 50), mask_size=(2, 30), mode=mode)
    case.check(*run(device, case))


@both_modes
@pytest.mark.parametrize("softmax", [True, False])
def test_plain_calls_replays_and_wrt_give_the_bits_of_vjp(
    device, launches, take_path, mode, softmax
):
    take_path("windowed", TILE_SHAPES=[(3, 2)], CHUNK_BYTES=2**15)
    layout = ("channels_last",) * 3
    case = make_case((3, 9, 7, 8), layouts=layout, mask_size=(3, 4), mode=mode, softmax=softmax)
    arrays, (y, dx, dattention) = (case.dy, case.x, case.attention), run(device, case)
    assert sum(name.startswith("psa_patch_fold") for name in launches) == 2
    for _ in range(2):
        launches.clear()
        assert_same(device.call(ck.psa, *arrays[1:], **case.options), y)
        assert_same(device.call(ck.psa_backward, *arrays, **case.options, wrt="x")[0], dx)
        gradients = device.call(ck.psa_backward, *arrays, **case.options, wrt="attention")
        assert_same(gradients[1], dattention)
    assert not launches


def is_windowed(shape, mask_size, dtype):
    problem = Psa(Window.centred(*shape[2:], *mask_size), distribute=False, softmax=True)
    return plan.is_faster(problem, dtype, *shape[:2], 90)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_only_a_small_mask_on_a_large_map_is_windowed(dtype):
    assert is_windowed((1, 64, 256, 256), (15, 15), dtype)
    assert is_windowed((1, 3, 512, 512), (3, 1023), dtype)
    assert not is_windowed((1, 512, 64, 128), (97, 97), dtype)
    assert not is_windowed((1, 64, 256, 256), (511, 511), dtype)
    assert not is_windowed((10_000, 64, 8, 8), (3, 3), dtype)


def test_the_path_is_chosen_unasked(device, launches):
    case = make_case((1, 1, 96, 96), mask_size=2)
    y = device.call(ck.psa, case.x, case.attention, 2)
    assert launches[-1].startswith("psa_assemble")
    assert_accurate_overall(y, ck.psa(case.x.astype(float), case.attention.astype(float), 2))


@given(
    images=st.integers(1, 1000),
    height=st.integers(1, 4000),
    width=st.integers(1, 4000),
    mask=st.integers(1, 100),
    dtype=st.sampled_from(FLOATS),
)
def test_chunks_cover_the_tiles_within_the_limit(images, height, width, mask, dtype):
    problem = Psa(Window.centred(height, width, mask, mask), distribute=False, softmax=True)
    made = plan.make_plan(problem, dtype, images, 512)
    assert made.tiles * made.tile_pixels >= images * height * width
    elements = made.patch_pixels * (made.tile_pixels + 512) + made.tile_pixels * 512
    assert 0 < made.tiles_per_chunk * elements * made.dtype.itemsize <= 2**29


@both_modes
def test_a_large_map_matches_the_dense_path_in_little_memory(gpu, launches, take_path, mode):
    cupy, random = gpu.cupy, gpu.cupy.random.default_rng(0)
    arrays = [random.standard_normal((1, size, 256, 256), np.float32) for size in (64, 64, 225)]

    def results(dy, x, attention):
        y, pullback = ck.vjp(ck.psa, x, attention, 15, mode=mode)
        return [array.get() for array in (y, *pullback(dy))]

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        first = results(*arrays)
    assert launches[-1].startswith("psa_patch_fold")
    assert pool.total_bytes() <= 600e6
    again = results(*arrays)
    take_path("dense")
    exact = results(*(array.astype(float) for array in arrays))
    for got, repeated, wanted in zip(first, again, exact, strict=True):
        assert np.array_equal(got, repeated)
        assert_accurate_overall(got, wanted)


@pytest.mark.huge
@both_modes
def test_attention_past_2_to_the_32_elements(gpu, take_path, mode):
    take_path("windowed")
    cupy, images = gpu.cupy, 18_700
    case = make_case((1, 2, 32, 32), np.float16, mask_size=15, mode=mode)
    hosts = case.dy, case.x, case.attention
    dy, x, attention = arrays = [cupy.zeros((images, *a.shape[1:]), a.dtype) for a in hosts]
    for array, last in zip(arrays, gpu.put_all(*hosts), strict=True):
        array[-1:] = last
    assert attention[:-1].size > 2**32
    y, pullback = ck.vjp(ck.psa, x, attention, **case.options)
    case.check(*(gpu.get(array[-1:]) for array in (y, *pullback(dy))))
