"""What only a real GPU can show: streams, repeatable bits, memory and very large arrays."""

import numpy as np
import pytest

import cupy_kernels as ck
from tests.psa.problems import MODES, make_case, run
from tests.support.arrays import FLOATS
from tests.support.compare import (
    assert_accurate_overall,
    assert_same,
    assert_within,
    eps,
    relative_error,
    sum_error,
)
from tests.support.streams import delayed_stream


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("tf32", [False, True])
def test_work_is_queued_on_the_current_stream(gpu, dtype, tf32):
    case = make_case((2, 8, 9, 10), dtype, tf32=tf32)
    sources = gpu.put_all(case.dy, case.x, case.attention)

    def work():
        dy, x, attention = (array.copy() for array in sources)
        y, pullback = ck.vjp(ck.psa, x, attention, **case.options)
        return y, *pullback(dy)

    case.check(*map(gpu.get, delayed_stream(gpu.cupy, work)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_a_published_size_is_accurate_and_repeatable(gpu, dtype, mode):
    case = make_case((2, 512, 30, 30), dtype, mode=mode)
    first = run(gpu, case)
    for got, again, (exact, _) in zip(first, run(gpu, case), case.exact(), strict=True):
        assert_same(again, got)
        assert_accurate_overall(got, exact)


def test_tf32_is_used_only_when_asked(gpu):
    case = make_case((2, 64, 16, 16), tf32=True)
    exact = [value for value, _ in case.exact()]
    for got, wanted in zip(run(gpu, case), exact, strict=True):
        assert relative_error(got, wanted) < 1e-3
    case.options["tf32"] = False
    for got, wanted in zip(run(gpu, case), exact, strict=True):
        assert_accurate_overall(got, wanted)


@pytest.mark.parametrize("shape", [(70_000, 2, 2, 3), (1, 70_000, 2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("tf32", [False, True])
def test_axes_longer_than_65535(gpu, shape, dtype, tf32):
    case = make_case(shape, dtype, tf32=tf32)
    case.check(*run(gpu, case))


@pytest.mark.huge
@pytest.mark.parametrize("mode", MODES)
def test_attention_past_2_to_the_32_elements(gpu, mode):
    cupy, images = gpu.cupy, 1100
    case = make_case((1, 4, 32, 32), np.float16, mode=mode)
    arrays = [
        cupy.zeros((images, *a.shape[1:]), a.dtype) for a in (case.dy, case.x, case.attention)
    ]
    for array, last in zip(arrays, gpu.put_all(case.dy, case.x, case.attention), strict=True):
        array[-1:] = last
    dy, x, attention = arrays
    assert attention.size > 2**32
    y, pullback = ck.vjp(ck.psa, x, attention, mode=mode)
    case.check(*(gpu.get(array[-1:]) for array in (y, *pullback(dy))))


@pytest.mark.huge
def test_one_matrix_past_2_to_the_32_elements(gpu):
    cupy, side = gpu.cupy, 260
    attention = cupy.arange(1, 10, dtype=np.float16).reshape(1, 9, 1, 1)
    attention = cupy.broadcast_to(attention, (1, 9, side, side))
    matrix = ck.psa_mask(attention, 3)
    assert matrix.size > 2**32
    assert matrix[0, -1, -2:, -2:].get().tolist() == [[9, 8], [6, 5]]
    returned = ck.psa_mask_backward(matrix, attention, 3)
    assert (returned[..., 1:-1, 1:-1] == attention[..., 1:-1, 1:-1]).all()


@pytest.mark.huge
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("path", ["dense", "windowed"])
def test_a_large_map_needs_about_a_gibibyte(gpu, take_path, path, dtype, mode):
    take_path(path)
    cupy, random = gpu.cupy, gpu.cupy.random.default_rng(0)
    dy, x, attention = (
        random.standard_normal((1, size, 128, 256), np.float32).astype(dtype)
        for size in (512, 512, 97 * 97)
    )
    x[:, 0] = abs(x[:, 0])
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        y, pullback = ck.vjp(ck.psa, x, attention, 97, mode=mode)
        dx, dattention = pullback(dy)
    assert pool.total_bytes() - dattention.nbytes <= 2**30 + 7 * x.nbytes

    source, target = ((100, 199), (100, 200)) if mode == "collect" else ((100, 200), (100, 199))
    probes = cupy.zeros((1, 3, 128, 256), np.float64)
    probes[0, 0], probes[0, 1], probes[0, 2, *source] = x[0, 0], 1, 1
    first_channel, total, weights = ck.psa(probes, attention.astype(float), 97, mode=mode)[0].get()
    np.testing.assert_allclose(total, 1, rtol=1e-11)
    relative = sum_error(128 * 256, dtype) + 32 * eps(np.float32)
    assert_within(y[0, 0].get(), first_channel, (relative + eps(dtype) / 2) * first_channel)

    # dx is the adjoint of a linear map, so the two sums differ only by their terms' errors.
    terms = [a.astype(float) * b for a, b in ((dy, y), (dx, x))]
    allowed = 4 * (relative + eps(dtype)) * float(sum((t**2).sum() for t in terms)) ** 0.5
    assert abs(float(terms[0].sum() - terms[1].sum())) <= allowed

    # Each logit's gradient is P (x . dy - y . dy), here for an owner and its left neighbour.
    terms = (x[0, :, *source].astype(float) - y[0, :, *target]) * dy[0, :, *target]
    terms = weights[target] * terms.get()
    allowed = (relative + 4 * eps(dtype)) * max(np.linalg.norm(terms), abs(terms.sum()))
    assert_within(dattention[0, 48 * 97 + 47, 100, 200:201].get(), terms.sum()[None], allowed)
