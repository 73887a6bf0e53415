"""The sm90 tiles compile with NVRTC."""

from itertools import product

import pytest

from cupy_kernels._blocks.activations.kernel import functor
from cupy_kernels._blocks.gemm.epilogue import Fusions
from cupy_kernels._blocks.gemm.problem import GemmProblem
from cupy_kernels._blocks.gemm.sm90 import TmaIm2col, TmaTiled
from cupy_kernels._blocks.gemm.sm90_heuristics import candidates
from cupy_kernels._runtime.device import HOPPER_NVRTC
from cupy_kernels._runtime.kernel import HOPPER, Kernel
from tests.conv.cases import SM90_GEMM
from tests.support.arrays import BFLOAT16
from tests.support.cards import card_of
from tests.support.cases import F16, F32
from tests.support.compiler import assert_compiles
from tests.support.templates import FLAG, OFFSETS

pytestmark = pytest.mark.nvrtc


@pytest.mark.parametrize(
    ("dtype", "tf32", "is_wgrad"),
    [(F16, False, False), (BFLOAT16, False, True), *product([F32], FLAG, FLAG)],
)
def test_each_sm90_tile_fits_its_registers(nvrtc, dtype, tf32, is_wgrad):
    """Where one does not, the log says that its wgmmas are serialized."""
    if nvrtc.nvrtcVersion()[1:] < HOPPER_NVRTC:
        pytest.skip("the library does not use sm_90a with this NVRTC")
    a_k_major, b_k_major = not is_wgrad, not is_wgrad or dtype == F32
    problem = GemmProblem((), 0, dtype, tf32, a_k_major=a_k_major, b_k_major=b_k_major)
    loaders = TmaIm2col(a_k_major, 2), TmaIm2col(a_k_major, 3), TmaTiled(a_k_major, 4)
    card = card_of(90)
    kernels = [
        Kernel(
            *SM90_GEMM,
            config.threads,
            T=dtype,
            Out=F32 if is_wgrad else dtype,
            Bias=F32,
            Fused=Fusions(*(i % n == 0 and not is_wgrad for n in (1, 2, 3))),
            Index=OFFSETS[i % 2],
            Config=config,
            TmaA=loaders[i % 3],
            TmaB=TmaTiled(b_k_major, 4 if b_k_major else 1),
            kMMajorD=i % 4 < 2,
            kStoreWidth=1 if i % 5 == 4 else 4,
            Function=functor("identity" if is_wgrad else "relu"),
        )
        for i, config in enumerate(candidates(problem, card))
    ]
    assert_compiles(nvrtc, SM90_GEMM[0], kernels, HOPPER)
