"""Every plan of _blocks/reduce/plan.py, and the sizes on both sides of each switch."""

import numpy as np
import pytest

from cupy_kernels._blocks.reduce import arrange
from cupy_kernels._blocks.reduce.plan import plan
from cupy_kernels._blocks.reduce.problem import ReduceProblem
from cupy_kernels._ops.batch_norm.cuda import TRAINING
from cupy_kernels._runtime.device import current_device
from tests.batch_norm.oracle import check_all, parameters
from tests.support.arrays import BFLOAT16, normal
from tests.support.plans import around_switches, details, modes, outline

F16, F32, F64 = map(np.dtype, "efd")
PLANS = [
    ((4, 5, 6), F32, True, "RowMap IN_REGISTERS"),
    ((15, 3, 7, 7), F16, True, "RowMap IN_REGISTERS"),
    ((20, 3, 27, 27), BFLOAT16, True, "RowMap IN_SHARED"),
    ((60, 2, 28, 28), F32, True, "RowMap IN_CLUSTER"),
    ((3, 2, 333, 333), F64, True, "RowMap PARTIAL, RowMap COMBINE, RowMap APPLY"),
    ((20, 24, 7, 7), F16, True, "BandMap IN_SHARED"),
    ((200, 20, 7, 7), F32, True, "BandMap IN_CLUSTER"),
    ((100, 5, 14, 14), F32, True, "BandMap IN_CLUSTER"),
    ((300, 8, 3), F16, True, "BandMap IN_SHARED"),
    ((8, 70), F32, True, "ColumnMap IN_REGISTERS"),
    ((200, 72), F16, True, "ColumnMap IN_SHARED"),
    ((1500, 40), F32, True, "ColumnMap IN_CLUSTER"),
    ((30001, 33), F32, True, "ColumnMap PARTIAL, RowMap COMBINE, ColumnMap APPLY"),
    ((9000, 8, 3), F16, True, "ColumnMap PARTIAL, RowMap COMBINE, ColumnMap APPLY"),
    ((3, 2, 20, 20), F32, False, "RowMap APPLY, RowMap IN_REGISTERS"),
    ((2, 40, 61, 61), F16, False, "RowMap APPLY, RowMap SINGLE_PASS"),
    ((2, 2, 333, 333), F32, False, "RowMap APPLY, RowMap PARTIAL, RowMap COMBINE"),
    ((40, 8, 7, 7), F16, False, "ColumnMap APPLY, ColumnMap PARTIAL, RowMap COMBINE"),
    ((100, 40), F64, False, "ColumnMap APPLY, ColumnMap SINGLE_PASS"),
]


@pytest.mark.parametrize(("shape", "dtype", "training", "expected"), PLANS, ids=str)
def test_each_plan(device, launches, shape, dtype, training, expected):
    if "CLUSTER" in expected and not current_device().has_clusters:
        pytest.skip("needs clusters")
    random = np.random.default_rng(0)
    x, dy = normal(random, shape, dtype, mean=2), normal(random, shape, dtype)
    check_all(device, x, dy, parameters(random, shape[1], dtype), training)
    assert modes(launches).startswith(expected)


@pytest.mark.parametrize(
    ("shape_of", "most"),
    [
        (lambda n: (n + 1, 3, 49), 8000),
        (lambda n: (64, 3, 4 * n), 2000),
        (lambda n: (n + 1, 36), 30000),
    ],
    ids=["batch", "plane", "matrix"],
)
def test_both_sides_of_each_switch(device, shape_of, most):
    """The emulator, which compiles slowly, keeps to the switches between kinds of plan."""
    describe = details if device.name == "gpu" else outline

    def described(size):
        shape = shape_of(size)
        view = arrange(shape, {0, *range(2, len(shape))}, range(len(shape)))[1]
        return describe(plan(ReduceProblem(view, TRAINING, F32, 4), current_device()))

    sizes = around_switches(described, most)
    assert len(sizes) >= 6
    for size in sizes:
        random = np.random.default_rng(size)
        x, dy = (normal(random, shape_of(size), mean=2) for _ in range(2))
        check_all(device, x, dy, parameters(random, x.shape[1]), True)


@pytest.mark.parametrize("shape", [(65537, 2, 2), (2, 65537, 2)], ids=str)
def test_more_than_65535_images_or_channels(backend, shape):
    random = np.random.default_rng(1)
    check_all(
        backend, normal(random, shape), normal(random, shape), parameters(random, shape[1]), True
    )
