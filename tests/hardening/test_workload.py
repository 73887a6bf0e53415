"""The workload reaches every kernel, and gives right results on an H100 and on older cards."""

import re

import numpy as np
import pytest

from cupy_kernels._blocks.gemm.math_mode import MathMode
from cupy_kernels._blocks.reduce.config import ReduceMode
from cupy_kernels._ops.pooling.cuda.params import PoolMode
from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.sources import ROOT
from tests.hardening import workload
from tests.hardening.case import placed
from tests.hardening.phantom import planning
from tests.hardening.variants import template_values
from tests.support.cards import card_of, posing_as

_ARCH = 'extern "C" __global__ void arch(int* out) { *out = __CUDA_ARCH__; }'


def values_on(arch):
    with planning(arch) as phantom, template_values() as values:
        for case in workload.WORKLOAD:
            with case.limited():
                for function, arguments in case.calls():
                    function(**placed(phantom, arguments))
    return values


def test_every_kernel_and_each_of_its_paths_is_reached():
    values = values_on(90)
    sources = "".join(path.read_text() for path in ROOT.rglob("*.cu"))
    names = {name for name, parameter in values if parameter == "file"}
    assert names == set(re.findall(r"CK_KERNEL (\w+)", sources))
    flags = {key: seen for key, seen in values.items() if all(type(v) is bool for v in seen)}
    assert [key for key, seen in flags.items() if len(seen) < 2] == []
    assert values["RowMap", "kMode"] == set(ReduceMode)
    assert values["ColumnMap", "kMode"] == set(ReduceMode) - {ReduceMode.COMBINE}
    assert values["BandMap", "kMode"] == {ReduceMode.IN_SHARED, ReduceMode.IN_CLUSTER}
    assert values["Sm80Config", "math"] == set(MathMode)
    assert values["Sm90Config", "math"] == {MathMode.TENSOR_OP, MathMode.TF32X3}
    assert values["pool_any_window", "kPool"] == set(PoolMode)
    assert values["pool_unrolled", "kPool"] == set(PoolMode) - {PoolMode.ADAPTIVE_MEAN}


@pytest.mark.parametrize("arch", [75, 80, 86, 89])
def test_plans_keep_to_what_an_older_card_has(arch):
    """Binding a kernel checks its shared memory."""
    values = values_on(arch)
    assert ReduceMode.IN_CLUSTER not in values["softmax", "kMode"] | values["batch_norm", "kMode"]
    assert ("gemm_sm90", "file") not in values
    assert values["Sm80Config", "math"] == {
        75: {MathMode.SIMT},
        80: set(MathMode),
    }.get(arch, {MathMode.SIMT, MathMode.TENSOR_OP})


@pytest.mark.parametrize("case", workload.WORKLOAD, ids=str)
def test_results(gpu, case):
    case.check(gpu)


@pytest.fixture
def older(gpu, arch):
    if current_device().arch < arch:
        pytest.skip(f"needs sm_{arch} or later")
    with posing_as(arch, gpu.cupy):
        yield gpu


@pytest.mark.parametrize("arch", [75, 80])
def test_an_older_card_gets_its_own_limits_and_device_code(older, arch):
    device, out = current_device(), older.put(np.int32([0]))
    older.cupy.RawModule(code=_ARCH, options=()).get_function("arch")((1,), (1,), (out,))
    assert older.get(out).item() == 10 * arch
    assert vars(device) == vars(card_of(arch)) | {"cupy": older.cupy}


@pytest.mark.parametrize(("arch", "case"), workload.OLDER, ids=str)
def test_results_on_an_older_card(older, arch, case):
    case.check(older)
