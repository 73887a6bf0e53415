"""Time a first ResNet-50 training step from an empty kernel cache, with and without precompile."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

import cupy_kernels as ck
from cupy_kernels._runtime.device import current_device
from cupy_kernels._types import Array

BATCH = 128
# The width, the number of bottlenecks and the first stride of each stage.
STAGES = (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)


def _step(dtype: str, is_channels_last: bool) -> None:
    """Each operator's pullback runs at once. That launches the kernels of a real step."""
    cupy = current_device().cupy

    def empty(n: int, c: int, size: int) -> Array:
        if is_channels_last:
            return cupy.empty((n, size, size, c), dtype).transpose(0, 3, 1, 2)
        return cupy.empty((n, c, size, size), dtype)

    def both(f: Any, *args: Any, **options: Any) -> Array:
        y, pullback = ck.vjp(f, *args, **options)
        pullback(y)
        return y

    def layer(x: Array, width: int, size: int, stride: int, activation: str | None) -> Array:
        y = both(ck.conv, x, empty(width, x.shape[1], size), stride=stride, padding=size // 2)
        names = "weight", "bias", "running_mean", "running_var"
        channels = {name: cupy.empty(width, np.float32) for name in names}
        return both(ck.batch_norm, y, training=True, activation=activation, **channels)

    x = both(ck.max_pool, layer(empty(BATCH, 3, 224), 64, 7, 2, "relu"), 3, stride=2, padding=1)
    for width, count, first_stride in STAGES:
        for index, stride in enumerate([first_stride] + [1] * (count - 1)):
            y = layer(layer(x, width, 1, 1, "relu"), width, 3, stride, "relu")
            shortcut = x if index else layer(x, 4 * width, 1, stride, None)
            x = both(ck.relu, ck.add_tensor(layer(y, 4 * width, 1, 1, None), shortcut))
    logits = both(
        ck.conv, both(ck.adaptive_avg_pool, x, 1), empty(1000, 2048, 1), cupy.empty(1000, dtype)
    )
    both(ck.cross_entropy, logits[:, :, 0, 0], cupy.empty(BATCH, np.int32))


def _seconds(dtype: str, is_ahead: bool, cache: str) -> float:
    # The driver has a cache of NVRTC's results too.
    os.environ.update(CUPY_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
    import ml_dtypes  # noqa: F401

    runtime, step = current_device().cupy.cuda.runtime, partial(_step, dtype, dtype != "float32")
    runtime.deviceSynchronize()
    start = time.perf_counter()
    ck.precompile(step) if is_ahead else step()
    runtime.deviceSynchronize()
    return time.perf_counter() - start


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.cold_start", description=__doc__).parse_args()
    print(f"{current_device().name}, {os.cpu_count()} cores")
    for dtype in "bfloat16", "float32":
        for label, is_ahead in ("first step", False), ("precompile", True):
            with (
                tempfile.TemporaryDirectory() as cache,
                ProcessPoolExecutor(1, get_context("spawn")) as process,
            ):
                taken = process.submit(_seconds, dtype, is_ahead, cache).result()
            print(f"{dtype:9} {label}: {taken:.1f} s", flush=True)


if __name__ == "__main__":
    main()
