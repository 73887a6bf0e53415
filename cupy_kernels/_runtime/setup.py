"""Saying what to do when CuPy, a CUDA library or the card is not what the kernels need."""

import re
from importlib import import_module
from typing import Any

from cupy_kernels._runtime.device import INSTALL_CUPY, Device, SetupError, dotted

OLDEST_ARCH = 75
OLDEST_CUPY = 14, 2

_MISSING_TOOLKIT = re.compile(r"CUDA headers|(cannot|could not) open source file|libnvrtc|nvrtc64")


def check_support(device: Device) -> None:
    version = device.cupy.__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_CUPY:
        raise SetupError(
            f"CuPy {version} is older than {dotted(OLDEST_CUPY)}: "
            "pip install -U cupy-cuda12x (or cupy-cuda13x)"
        )
    if device.arch < OLDEST_ARCH:
        raise SetupError(
            f"the {device.name} is sm_{device.arch}, but cupy_kernels needs sm_{OLDEST_ARCH} "
            "(Turing) or later: use a newer GPU, or pass NumPy arrays"
        )


def explain_failed_compilation(device: Device, error: Exception) -> None:
    """Raises SetupError if the installation is at fault. CuPy's exception types do not tell."""
    if _MISSING_TOOLKIT.search(str(error)):
        raise SetupError(f"NVRTC or the CUDA headers are missing: {INSTALL_CUPY}") from error
    # Machine code also runs on later cards of the same major version.
    targets = device.cupy.cuda.nvrtc.getSupportedArchs()
    if not any(arch // 10 == device.arch // 10 and arch <= device.arch for arch in targets):
        raise SetupError(
            f"{device.nvrtc_name} cannot compile for the {device.name} (sm_{device.arch}): "
            "install a newer CUDA, with pip install -U 'cupy-cuda13x[ctk]' in a fresh environment"
        ) from error


def library(name: str) -> Any:
    """One of NVIDIA's Python bindings. They are imported on first use, since that is slow."""
    try:
        return import_module(name)
    except ImportError as error:
        raise SetupError(
            f"{name} cannot be imported: pip install 'cupy_kernels[cuda12]' (or [cuda13]), "
            "which brings cuda-bindings and nvmath-python"
        ) from error


def missing_cublas(error: ImportError) -> SetupError:
    return SetupError(
        f"CuPy cannot load cuBLAS, which psa needs ({error}): {INSTALL_CUPY}. "
        "Beside PyTorch, CuPy must be the one for PyTorch's CUDA version."
    )
