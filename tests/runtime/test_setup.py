"""What is said when CuPy, a CUDA library or the card is not what the kernels need."""

import re

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels.__main__ import main
from cupy_kernels._runtime.device import SetupError
from tests.hardening.phantom import planning
from tests.psa.cases import psa
from tests.support.cases import of_x

RELU = of_x(ck.relu, (4,))


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_an_old_cupy():
    with planning() as phantom:
        phantom.cupy.__version__ = "14.1.1"
        with pytest.raises(SetupError, match=r"CuPy 14\.1\.1 is older than 14\.2: pip install"):
            phantom.rehearse(RELU)


def test_a_card_that_is_too_old():
    with planning() as phantom:
        phantom.facts |= {"name": b"Tesla V100", "major": 7, "minor": 0}
        with pytest.raises(SetupError, match=r"V100 is sm_70, but .* needs sm_75 .* NumPy arrays"):
            phantom.rehearse(RELU)
        assert not phantom.modules


def test_a_card_that_the_toolkit_does_not_know(monkeypatch):
    with planning(120) as phantom:
        phantom.cupy.RawModule = raising(RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU"))
        with pytest.raises(RuntimeError, match="NO_BINARY_FOR_GPU"):
            phantom.rehearse(RELU)
        monkeypatch.setattr(phantom.cupy.cuda.nvrtc, "getSupportedArchs", lambda: (75, 80, 90))
        with pytest.raises(SetupError, match=r"NVRTC 12\.9 cannot compile .*sm_120.*pip install"):
            phantom.rehearse(RELU)


def test_a_missing_toolkit():
    error = RuntimeError("Failed to find CUDA headers. Please install CUDA toolkit headers")
    with planning() as phantom:
        phantom.cupy.RawModule = raising(error)
        with pytest.raises(SetupError, match=re.escape("pip install 'cupy-cuda12x[ctk]'")):
            phantom.rehearse(RELU)


def test_a_missing_cublas():
    with planning() as phantom:
        phantom.cupy.matmul = raising(ImportError("libcublas.so.12: cannot open shared object"))
        with pytest.raises(SetupError, match=r"cannot load cuBLAS.*libcublas.*pip install"):
            phantom.rehearse(psa((1, 2, 3, 3), 3, np.float32))


@pytest.mark.parametrize(
    ("index", "nvrtc", "status"),
    [
        (0, (13, 0), "on"),
        (0, (12, 8), "off, since they need NVRTC 12.9 or later and CuPy has loaded NVRTC 12.8"),
        (1, (12, 9), "off, since they need sm_90"),
    ],
)
def test_the_command_names_nvrtc_and_the_hopper_kernels(
    emulated, monkeypatch, capsys, index, nvrtc, status
):
    monkeypatch.setattr(emulated.cupy.cuda.nvrtc, "getVersion", lambda: nvrtc)
    with emulated.cupy.cuda.Device(index):
        assert main([]) == 0
    output = capsys.readouterr().out
    assert f"for CUDA 12, NVRTC {nvrtc[0]}.{nvrtc[1]}\n" in output
    assert f"Hopper kernels: {status}" in output
