"""Sums of many equal terms, whose roundings do not cancel."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._ops.psa.cuda import split_k
from tests.psa.problems import MODES, make_case, run
from tests.support.compare import assert_within, eps, sum_error


@pytest.fixture
def in_order(device, monkeypatch):
    """The emulator then adds a sum's terms as cuBLAS does."""

    def matmul(a, b, out):
        a, b, out = a.on_device, b.on_device, out.on_device
        out[...] = 0
        for k in range(a.shape[2]):
            out[...] = out + a[:, :, k, None].astype(np.longdouble) * b[:, None, k]

    if device.name == "emulator":
        monkeypatch.setattr(device.cupy, "matmul", matmul)
    return device


def constant_channels(shape, dtype):
    values = np.random.default_rng(0).uniform(1, 2, shape[:2]).astype(dtype)
    return np.broadcast_to(values[..., None, None], shape).copy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("path", "mask"), [("dense", 3), ("dense", (45, 57)), ("windowed", 21)])
def test_constant_features_and_gradients(in_order, take_path, launches, path, mask, dtype):
    take_path(path)
    case = make_case((1, 8, 23, 29), dtype, mask_size=mask)
    case.x = case.dy = constant_channels(case.x.shape, dtype)
    case.attention[...] = 0
    y, dx, dattention = run(in_order, case)
    # The oracle's own float64 sums lose as much here, so y and dx are held to the constants.
    for got, (_, bound) in zip((y, dx), case.exact(), strict=False):
        assert_within(got, case.x.astype(float), bound)
    case.check(dattention=dattention)
    assert any(name.startswith("sum_slices") for name in launches)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("path", ["dense", "windowed"])
def test_ragged_slices_in_several_steps(device, take_path, monkeypatch, launches, path, mode):
    take_path(path)
    for name, value in {"MAX_SLICE_K": 8, "MAX_UNSPLIT_K": 8, "PARTIAL_BYTES": 2**14}.items():
        monkeypatch.setattr(split_k, name, value)
    case = make_case((2, 19, 7, 11), mask_size=5, mode=mode)
    first = run(device, case)
    case.check(*first)
    assert sum(name.startswith("sum_slices") for name in launches) > 3
    # The second call is a replay.
    for _ in range(2):
        case.check(device.call(ck.psa, case.x, case.attention, **case.options))


@pytest.mark.parametrize("path", ["dense", "windowed"])
@pytest.mark.parametrize(("image", "mask"), [((128, 256), 97), ((53, 59), 117), ((40, 40), 15)])
@pytest.mark.parametrize("spread", [0, 1])
def test_constant_channels_of_a_large_map(gpu, take_path, path, image, mask, spread):
    take_path(path)
    x = constant_channels((1, 16, *image), np.float32)
    attention = spread * gpu.cupy.random.default_rng(0).standard_normal((1, mask**2, *image), "f")
    y, pullback = ck.vjp(ck.psa, gpu.put(x), attention, mask)
    bound = (sum_error(x[0, 0].size, np.float32) + 16 * eps(np.float32)) * x
    assert_within(gpu.get(y), x.astype(float), bound)
    if not spread:
        assert_within(gpu.get(pullback(gpu.put(x), wrt="x").dx), x.astype(float), bound)


@pytest.mark.parametrize("path", ["dense", "windowed"])
@pytest.mark.parametrize(("image", "mask"), [((30, 30), 59), ((45, 45), 89), ((96, 96), 31)])
def test_equal_logits_that_outweigh_the_other_pixels(gpu, take_path, path, image, mask):
    take_path(path)
    x = constant_channels((1, 64, *image), np.float32)
    attention = gpu.cupy.full((1, mask**2, *image), 30, np.float32)
    bound = (sum_error(x[0, 0].size, np.float32) + 16 * eps(np.float32)) * x
    assert_within(gpu.get(ck.psa(gpu.put(x), attention, mask)), x.astype(float), bound)
