"""Each way to run the norms, forwards and then backwards."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._blocks.reduce import plan
from cupy_kernels._runtime.device import current_device
from tests.norm.oracle import run
from tests.support.cases import BF16, F16, F32, F64, LAST
from tests.support.compare import assert_same
from tests.support.plans import modes

FIRST = "contiguous"
BY_AXES = [
    ((300, 3), -1, F32, "RowMap IN_REGISTERS, RowMap PERSISTENT"),
    ((70, 96), -1, BF16, "RowMap IN_REGISTERS, RowMap PERSISTENT"),
    ((9, 1001), -1, F16, "RowMap IN_REGISTERS, RowMap PERSISTENT"),
    ((5, 9000), -1, F32, "RowMap IN_SHARED, RowMap PERSISTENT_CLUSTER"),
    ((3, 17001), -1, F32, "RowMap IN_SHARED, ColumnMap IN_REGISTERS, RowMap IN_CLUSTER"),
    ((3, 10, 7, 7), 1, F64, "ColumnMap IN_REGISTERS, ColumnMap PERSISTENT"),
    ((2, 600, 4, 4), 1, F16, "ColumnMap IN_SHARED, ColumnMap PERSISTENT_CLUSTER"),
    ((2, 2100, 8), 1, F32, "ColumnMap IN_SHARED, RowMap IN_REGISTERS, ColumnMap IN_CLUSTER"),
]
BY_GROUPS = [
    ((2, 6, 8, 8), 2, F16, FIRST, "RowMap IN_REGISTERS, RowMap IN_REGISTERS, RowMap APPLY"),
    ((2, 6, 45, 45), 2, F32, FIRST, "RowMap IN_SHARED, RowMap IN_REGISTERS, RowMap APPLY"),
    ((1, 2, 150, 150), 2, F32, FIRST, "RowMap IN_SHARED, RowMap IN_CLUSTER"),
    ((2, 40, 9, 9), 40, F16, LAST, "ColumnMap IN_SHARED, ColumnMap IN_SHARED"),
    ((2, 70, 9, 9), 2, BF16, LAST, "ColumnMap PARTIAL, RowMap COMBINE, ColumnMap APPLY"),
    ((1, 12, 9, 9), 2, F32, LAST, "BandMap IN_SHARED, ColumnMap APPLY"),
    ((3, 12, 2, 2), 1, F32, LAST, "RowMap IN_REGISTERS, ColumnMap APPLY"),
    ((5, 12), 4, F32, FIRST, "RowMap IN_REGISTERS, RowMap IN_REGISTERS, RowMap APPLY"),
]


def assert_modes(launches, expected):
    if current_device().has_clusters:
        assert modes(launches).startswith(expected)


@pytest.mark.parametrize(("shape", "axis", "dtype", "expected"), BY_AXES, ids=str)
def test_by_axes(device, launches, shape, axis, dtype, expected):
    run(device, ck.layer_norm, shape, dtype, axis=axis)
    assert_modes(launches, expected)


@pytest.mark.parametrize(("shape", "groups", "dtype", "layout", "expected"), BY_GROUPS, ids=str)
def test_by_groups(device, launches, shape, groups, dtype, layout, expected):
    run(device, ck.group_norm, shape, dtype, layout, groups=groups, activation="relu")
    assert_modes(launches, expected)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((330, 96), -1, BF16), ((11, 9000), -1, F32), ((9, 600, 4, 8), 1, F16)],
    ids=str,
)
def test_a_persistent_block_takes_many_groups(device, monkeypatch, shape, axis, dtype):
    """So that the ring of stages wraps around."""
    persistent = plan._persistent
    monkeypatch.setattr(
        plan, "_persistent", lambda *given: [c._replace(workers=1) for c in persistent(*given)]
    )
    run(device, ck.layer_norm, shape, dtype, axis=axis)


REAL_SIZES = [
    (ck.layer_norm, (20000, 768), FIRST, {}),
    (ck.layer_norm, (100001, 96), FIRST, {}),
    (ck.layer_norm, (700, 16384), FIRST, {}),
    (ck.layer_norm, (20, 100, 1003), FIRST, {"axis": (1, 2)}),
    (ck.rms_norm, (2000, 4096), FIRST, {}),
    (ck.layer_norm, (16, 96, 56, 56), FIRST, {"axis": 1}),
    (ck.rms_norm, (64, 768, 7, 7), FIRST, {"axis": 1}),
    (ck.group_norm, (4, 320, 64, 64), FIRST, {"groups": 32, "activation": "silu"}),
    (ck.group_norm, (4, 320, 64, 64), LAST, {"groups": 32, "activation": "silu"}),
    (ck.group_norm, (1, 8, 96, 96, 96), FIRST, {"groups": 4}),
    (ck.instance_norm, (2, 4, 96, 96, 96), LAST, {"activation": "relu"}),
]


@pytest.mark.parametrize("dtype", [F32, BF16], ids=str)
@pytest.mark.parametrize(("function", "shape", "layout", "options"), REAL_SIZES)
def test_real_sizes(gpu, function, shape, layout, options, dtype):
    run(gpu, function, shape, dtype, layout, parameters=F32, **options)


def test_gradients_repeat_bit_for_bit(gpu):
    x, dy = np.random.default_rng(0).normal(size=(2, 9000, 768)).astype(F32)
    first, second = (gpu.call(ck.layer_norm_backward, dy, x, x[0], x[1]) for _ in range(2))
    for got, expected in zip(first, second, strict=True):
        assert_same(got, expected)
