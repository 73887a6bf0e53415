"""`python -m cupy_kernels`: print the versions and the device, and run a short self-check."""

import argparse
import platform
import sys

import numpy as np

import cupy_kernels as ck
from cupy_kernels._runtime.device import HOPPER_NVRTC, Device, SetupError, current_device, dotted


def _numpy_passes() -> bool:
    """One row of five pixels, whose weights are known: 2 inside the mask and 1 outside."""
    y = ck.psa(np.eye(5).reshape(1, 5, 1, 5), np.full((1, 9, 1, 5), np.log(2)), 3)
    return bool(np.allclose(y[0, :, 0, 0], np.array([2, 2, 1, 1, 1]) / 7))


def _gpu_passes(device: Device) -> bool:
    random = np.random.default_rng(0)
    dy, x, attention = (random.standard_normal((2, size, 6, 7)) for size in (5, 5, 25))
    expected = ck.psa(x, attention, 5), *ck.psa_backward(dy, x, attention, 5)
    dy, x, attention = (device.cupy.asarray(a.astype(np.float32)) for a in (dy, x, attention))
    y, pullback = ck.vjp(ck.psa, x, attention, 5)
    pairs = zip((y, *pullback(dy)), expected, strict=True)
    return all(np.allclose(got.get(), wanted, rtol=1e-4, atol=1e-5) for got, wanted in pairs)


def _hopper_status(device: Device) -> str:
    if device.has_wgmma:
        return "on"
    if device.arch != 90:
        return f"off, since they need sm_90 (an H100 or H200) and this is sm_{device.arch}"
    return (
        f"off, since they need NVRTC {dotted(HOPPER_NVRTC)} or later "
        f"and CuPy has loaded {device.nvrtc_name}. "
        "Convolution is slower without them: pip install -U nvidia-cuda-nvrtc-cu12"
    )


def _report(backend: str, passed: bool) -> bool:
    print(f"self-check on {backend}: {'passed' if passed else 'FAILED'}")
    return passed


def main(arguments: list[str] | None = None) -> int:
    """The status is 1 if a check fails or the GPU cannot compile. Having no GPU is no failure."""
    argparse.ArgumentParser("python -m cupy_kernels", description=__doc__).parse_args(arguments)
    python = platform.python_version()
    print(f"cupy_kernels {ck.__version__}, Python {python}, NumPy {np.__version__}")
    passed = _report("NumPy", _numpy_passes())
    device = None
    try:
        device = current_device()
        cuda = device.cupy.cuda.runtime.runtimeGetVersion()
        print(f"CuPy {device.cupy.__version__} for CUDA {cuda // 1000}, {device.nvrtc_name}")
        print(f"device {device.id}: {device.name}, sm_{device.arch}")
        print(f"Hopper kernels: {_hopper_status(device)}")
        passed &= _report("the GPU", _gpu_passes(device))
    except SetupError as error:
        print(f"self-check on the GPU: not run. {error}")
        passed &= device is None
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
