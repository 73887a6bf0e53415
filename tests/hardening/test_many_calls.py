"""Ten thousand calls with changing shapes leak nothing, and compile a bounded set of kernels."""

import gc
import sys

import numpy as np
import pytest

from cupy_kernels._runtime import replay
from tests.hardening.caches import clear_bounded_caches
from tests.hardening.case import placed, through_vjp
from tests.hardening.phantom import living, planning
from tests.hardening.variants import template_values
from tests.hardening.workload import USUAL
from tests.support.families import merged

FAMILIES = merged("CHANGING")
CALLS = 10_000
# A parameter that followed a size would take a new value for nearly every shape.
MOST_VALUES = 12
MOST_KERNELS = 150


def random_sizes(count):
    logs = np.random.default_rng(0).uniform(1, [7, 9, 7, 7], (count, 4))
    return (2**logs).astype(int).tolist()


def plan_calls(make_case, count):
    """Four calls for each shape: both passes, and then their replays."""
    with planning() as phantom, template_values() as values:
        held = len(living)
        for sizes in random_sizes(count):
            for _ in range(2):
                phantom.rehearse(make_case(*sizes))
            assert len(living) <= held
            assert len(replay._replays) <= replay.MOST_REPLAYS
    return len(phantom.modules), {
        key: seen for key, seen in values.items() if len(seen) > MOST_VALUES
    }


def python_objects():
    clear_bounded_caches()
    gc.collect()
    return sys.getallocatedblocks()


def test_memory_and_kernels_are_bounded():
    shapes = CALLS // (4 * len(FAMILIES)) + 1
    for make_case in FAMILIES.values():
        plan_calls(make_case, 2)
    before = python_objects()
    for family, make_case in FAMILIES.items():
        kernels, followers = plan_calls(make_case, shapes)
        assert followers == {}, family
        assert kernels <= MOST_KERNELS, family
    # A leak of one object for each shape would be twice this.
    assert python_objects() - before < shapes * len(FAMILIES) // 2


def test_no_array_waits_for_the_garbage_collector():
    """That knows nothing of a GPU's memory, and may not run for a long time."""
    with planning() as phantom:
        held = len(living)
        for case in USUAL:
            function, arguments = case.calls()[-1]
            function(**placed(phantom, arguments))
            assert len(living) <= held, case


@pytest.mark.parametrize("family", ["gelu", "dropout", "softmax", "max_pool", "conv", "psa"])
def test_the_memory_pool_gets_everything_back(gpu, family):
    cupy, pool = gpu.cupy, gpu.cupy.cuda.MemoryPool()

    with cupy.cuda.using_allocator(pool.malloc):
        for batch in np.random.default_rng(0).integers(1, 600, CALLS // 10).tolist():
            case = FAMILIES[family](8 * batch, 64, 2, 4)
            arrays = {n: case.blank(cupy.ones, n, shape) for n, shape in case.all_shapes().items()}
            results = through_vjp(case.function, **arrays, **case.options)
            assert pool.used_bytes() >= sum(result.nbytes for result in results)
            del arrays, results
            assert pool.used_bytes() == 0
