"""What the PTX of the chosen kernels must not hold: slow-compiling code, and flushing additions."""

import re

import pytest

from tests.conv.cases import conv
from tests.hardening.phantom import planning
from tests.support.cases import F16, F32, F64, LAST

pytestmark = pytest.mark.nvrtc

# NVRTC's time grows faster than linearly with both. Kernels of this size take about 2 s.
MAX_LOADS = 500
MAX_BRANCHES = 500


def ptx_of(nvrtc, case, kernel):
    """For each instance of `kernel` that the case's passes choose on an H100."""
    with planning(90) as phantom:
        phantom.rehearse(case)
    modules = [module for module in phantom.modules if f"ck_{kernel}(" in module["code"]]
    assert modules
    for module in modules:
        options = [text.encode() for text in (*module["options"], "-ftz=true", "-arch=compute_90")]
        _, program = nvrtc.nvrtcCreateProgram(module["code"].encode(), b"kernel.cu", 0, [], [])
        assert int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]) == 0
        ptx = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        nvrtc.nvrtcDestroyProgram(program)
        yield ptx.decode()


FPROP, WGRAD, FIR = "conv_depthwise", "conv_depthwise_wgrad", "conv_fir"
LARGE = {
    "45x45": (conv((1, 1, 2048, 2048), (1, 1, 45, 45), padding=22), FIR),
    "3x31x31": (conv((2, 64, 8, 56, 56), (64, 1, 3, 31, 31), F16, LAST, groups=64), FIR),
    "15x15": (conv((1, 1, 2048, 2048), (1, 1, 15, 15), padding=7), FPROP),
    "6x39": (conv((2, 64, 56, 56), (64, 1, 6, 39), F16, LAST, groups=64), FPROP),
    "float64 activation": (
        conv((64, 32, 112, 112), (32, 1, 3, 3), F64, LAST, groups=32, activation="logcosh"),
        FPROP,
    ),
    "ragged": (conv((128, 1152, 7, 7), (1152, 1, 5, 5), F32, LAST, groups=1152, padding=2), WGRAD),
}


@pytest.mark.parametrize(("case", "kernel"), LARGE.values(), ids=LARGE)
def test_unrolled_kernels_stay_small(nvrtc, case, kernel):
    for ptx in ptx_of(nvrtc, case, kernel):
        assert ptx.count("ld.global") <= MAX_LOADS
        assert len(re.findall(r"\bbra\b", ptx)) <= MAX_BRANCHES


def test_the_split_k_reduction_keeps_subnormal_numbers(nvrtc):
    """The emulator never flushes them, so values cannot show this without a GPU."""
    case = conv((1, 512, 7, 7), (512, 512, 3, 3), F32, padding=1)
    for ptx in ptx_of(nvrtc, case, "split_k_reduce"):
        assert not re.search(r"\b(add|sub|fma)[.\w]*\.ftz", ptx)
