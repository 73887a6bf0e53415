"""Time each network's first step from an empty kernel cache, with and without precompile."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cupy_kernels as ck
from benchmarks.training_steps import NETWORKS
from cupy_kernels._runtime.device import current_device


def _seconds(is_ahead: bool, number: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        # The driver has a cache of NVRTC's results too.
        os.environ.update(CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
        cupy, network = current_device().cupy, NETWORKS[number]
        step = partial(network.value_and_grad, *network.inputs(cupy))
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        ck.precompile(step) if is_ahead else step()
        cupy.cuda.runtime.deviceSynchronize()
        return time.perf_counter() - start


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.cold_start", description=__doc__).parse_args()
    print(f"{current_device().name}, {os.cpu_count()} cores")
    # A first step takes one core, so those can run side by side.
    for label, is_ahead, jobs in ("first step", False, len(NETWORKS)), ("precompile", True, 1):
        with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as processes:
            times = processes.map(partial(_seconds, is_ahead), range(len(NETWORKS)))
            for network, taken in zip(NETWORKS, times, strict=True):
                print(f"{network.label:55} {label}: {taken:.1f} s", flush=True)


if __name__ == "__main__":
    main()
