"""The L2-resident two-pass reduction, whose blocks wait for each other."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._blocks.reduce import launch, plan
from cupy_kernels._runtime.device import current_device
from tests.batch_norm import oracle as batch_norm
from tests.hardening.phantom import ndarray, planning
from tests.softmax import oracle as softmax
from tests.support.arrays import BFLOAT16, normal
from tests.support.plans import modes

F16, F32, F64 = map(np.dtype, "efd")


@pytest.fixture(params=[1e-9, 1], ids=["close", "far"])
def small(request, monkeypatch):
    """Small arrays get the plan, with a lookahead of just over a group, or of the whole array."""
    limits = {
        "MIN_L2_MULTIPLE": 0,
        "MIN_L2_BYTES_PER_SM": 0,
        "LOOKAHEAD": 0,
        "LOOKAHEAD_MARGIN": request.param,
    }
    for name, value in limits.items():
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(plan, "_on_chip", lambda *arguments: [])
    launch._launches.cache_clear()
    yield
    launch._launches.cache_clear()


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"), [((9, 5, 61, 61), F16, "RowMap"), ((601, 48), F64, "ColumnMap")]
)
def test_batch_norm(device, small, launches, shape, dtype, layout):
    random = np.random.default_rng(0)
    x, dy = normal(random, shape, dtype, mean=2), normal(random, shape, dtype)
    batch_norm.check_all(device, x, dy, batch_norm.parameters(random, shape[1], dtype), True)
    assert modes(launches) == f"{layout} L2_RESIDENT, {layout} L2_RESIDENT"


def test_statistics_without_a_result(device, small, launches):
    x, dy = normal(np.random.default_rng(0), (2, 9, 5, 61, 61), F16, mean=2)
    gradients = device.call(ck.batch_norm_backward, dy, x, training=True)
    batch_norm.Exact(x, {}, True).check_gradients(gradients, dy)
    assert modes(launches) == "RowMap L2_RESIDENT, RowMap L2_RESIDENT"


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [((41, 9002), F32, "RowMap"), ((2, 601, 128), BFLOAT16, "ColumnMap")],
)
def test_softmax_in_place(device, small, launches, shape, dtype, layout):
    random = np.random.default_rng(0)
    x, dy = normal(random, shape, dtype, scale=3), normal(random, shape, dtype)
    x[0, :5], x[1, 7] = -np.inf, np.nan
    y, dx = device.put(x), device.put(dy)
    ck.softmax_backward(dx, y, 1, out=dx)
    ck.softmax(y, 1, out=y)
    softmax.check_value(device.get(y), x, 1, is_log=False)
    softmax.check_gradient(device.get(dx), dy, 1, is_log=False, x=x)
    assert modes(launches) == f"{layout} L2_RESIDENT, {layout} L2_RESIDENT"


@pytest.mark.parametrize(
    ("arch", "shape", "first"),
    [
        (90, (100, 40, 100, 100), "RowMap L2_RESIDENT"),
        (90, (10_000, 4096), "ColumnMap L2_RESIDENT"),
        (75, (100, 400, 20, 20), "RowMap PARTIAL"),
        (90, (100, 9, 100, 100), "RowMap PARTIAL"),
        (90, (400, 40, 100, 100), "RowMap L2_RESIDENT"),
        (90, (500, 40, 100, 100), "RowMap PARTIAL"),
        (90, (100_000, 4096), "ColumnMap PARTIAL"),
        (90, (10_000, 4100), "ColumnMap PARTIAL"),
    ],
)
def test_only_groups_that_fit_in_arrays_that_do_not(launches, arch, shape, first):
    with planning(arch):
        ck.batch_norm(ndarray(shape, F32), training=True)
    assert modes(launches).startswith(first)


@pytest.mark.parametrize("shape", [(63, 40, 99, 99), (9001, 4096)], ids=str)
def test_eight_streams_that_compete_for_the_sms(gpu, launches, shape):
    if current_device().arch != 90:
        pytest.skip("the sizes are for Hopper's cache")
    cupy, axes = gpu.cupy, (0, *range(2, len(shape)))
    x = cupy.random.default_rng(0).standard_normal(shape, F32)
    alone, wide = ck.batch_norm(x, training=True), x.astype(F64)
    assert modes(launches).endswith("L2_RESIDENT")
    exact = (wide - wide.mean(axes, keepdims=True)) / (wide.var(axes, keepdims=True) + 1e-5) ** 0.5
    assert (abs(alone - exact) <= 16 * np.finfo(F32).eps * (1 + abs(exact))).all()

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(8)]
    # A sum left by the round before would have the wrong sign.
    inputs, results = {1: x, -1: -x}, []
    cupy.cuda.Device().synchronize()
    for sign in (1, -1, 1):
        for stream in streams:
            with stream:
                results.append((sign, ck.batch_norm(inputs[sign], training=True)))
    cupy.cuda.Device().synchronize()
    expected = {1: alone, -1: ck.batch_norm(inputs[-1], training=True)}
    assert all((y == expected[sign]).all() for sign, y in results)
