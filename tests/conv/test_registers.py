"""The Hopper tiles compile with NVRTC."""

from itertools import product

import pytest

from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._ops.conv.cuda.hopper.boxes import Boxes
from cupy_kernels._ops.conv.cuda.hopper.tilings import tilings as ring_tilings
from cupy_kernels._ops.conv.cuda.parts import Job
from cupy_kernels._runtime.device import HOPPER_NVRTC
from cupy_kernels._runtime.kernel import HOPPER, Kernel
from tests.conv.cases import HOPPER_GEMM
from tests.support.arrays import BFLOAT16
from tests.support.cards import card_of
from tests.support.cases import F16, F32
from tests.support.compiler import assert_compiles
from tests.support.templates import FLAG, OFFSETS

pytestmark = pytest.mark.nvrtc


@pytest.mark.parametrize(
    ("dtype", "tf32", "is_for_weights"),
    [(F16, False, False), (BFLOAT16, False, True), *product([F32], FLAG, FLAG)],
)
def test_each_tile_for_hopper_fits_its_registers(nvrtc, dtype, tf32, is_for_weights):
    """Where one does not, the log says that its products no longer overlap."""
    if nvrtc.nvrtcVersion()[1:] < HOPPER_NVRTC:
        pytest.skip("the library does not use sm_90a with this NVRTC")
    turns_right = is_for_weights and dtype != F32
    job = Job((), 0, 1, dtype, tf32, is_for_weights, not is_for_weights, not turns_right, 1, False)
    card = card_of(90)
    kernels = [
        Kernel(
            *HOPPER_GEMM,
            tiling.threads,
            T=dtype,
            Out=F32 if is_for_weights else dtype,
            Index=OFFSETS[i % 2],
            Config=tiling,
            Left=Boxes(job.left_depth_last, 4, (2, 3, 0)[i % 3]),
            Right=Boxes(job.right_depth_last, 1 if turns_right else 4, 0),
            kRowsFirst=i % 4 < 2,
            kWidth=1 if i % 5 == 4 else 4,
            Function=functor("identity" if is_for_weights else "relu"),
        )
        for i, tiling in enumerate(ring_tilings(job, card))
    ]
    assert_compiles(nvrtc, HOPPER_GEMM[0], kernels, HOPPER)
