"""What a worker process can be asked to do on the GPU. A case is named by its family and number."""

import importlib
from datetime import date
from functools import cache

import cupy
import torch

from benchmarks import accuracy, harness, networks
from benchmarks.accuracy import Variant
from benchmarks.case import Case, Probe
from benchmarks.memory import make_room
from benchmarks.results import ACCURACY, Row
from benchmarks.timing import DeviceClock
from benchmarks.training_steps import Network

__all__ = ["labels", "machine", "make_room", "measure", "precompile"]

_clock = cache(DeviceClock)


@cache
def _cases(family: str) -> list[Case | Probe | Variant | Network]:
    if family == ACCURACY:
        return [*accuracy.VARIANTS]
    return list(importlib.import_module(f"benchmarks.{family}").cases())


def machine() -> dict[str, str]:
    ours = cupy.cuda.runtime.runtimeGetVersion() // 1000
    if not str(torch.version.cuda).startswith(f"{ours}."):
        raise RuntimeError(f"CuPy is built for CUDA {ours}, but PyTorch for {torch.version.cuda}")
    return {
        "gpu": torch.cuda.get_device_name(),
        "cupy": cupy.__version__,
        "torch": torch.__version__,
        "cuda": str(torch.version.cuda),
        "date": date.today().isoformat(),
    }


def labels(family: str) -> list[str]:
    return [str(case) if isinstance(case, Variant) else case.label for case in _cases(family)]


def precompile(family: str, number: int, with_compile: bool) -> None:
    case = _cases(family)[number]
    if isinstance(case, Variant):
        accuracy.precompile(cupy, case)
    elif isinstance(case, Network):
        networks.precompile(case, with_compile=with_compile)
    else:
        harness.precompile(case, with_compile=with_compile)


def measure(family: str, number: int, with_compile: bool) -> Row:
    case = _cases(family)[number]
    if isinstance(case, Variant):
        return accuracy.row(cupy, case)
    if isinstance(case, Network):
        return networks.measure(case, with_compile=with_compile)
    return harness.measure(case, _clock(), with_compile=with_compile)
