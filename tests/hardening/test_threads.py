"""Eight threads that start with nothing compiled get the bits that one thread gets."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

import cupy_kernels as ck
from tests.hardening.caches import clear_bounded_caches
from tests.hardening.threads import assert_threads_agree
from tests.interop.calls import WITH_OPTIONS
from tests.support.calls import public


def own_values(arguments, thread):
    floats = {
        n: a for n, a in arguments.items() if isinstance(a, np.ndarray) and a.dtype.kind in "fc"
    }
    seed = {"seed": thread} if "seed" in arguments else {}
    return arguments | seed | {name: array * (1 + thread / 8) for name, array in floats.items()}


def test_on_the_emulator(emulated):
    def calls_of(thread):
        return [(public(name), own_values(given, thread)) for name, given in WITH_OPTIONS]

    clear_bounded_caches()
    assert_threads_agree(emulated, calls_of, nullcontext)


def test_threads_that_meet_a_device_at_the_same_moment(emulated, monkeypatch):
    runtime, both = emulated.cupy.cuda.runtime, threading.Barrier(2, timeout=1)
    properties, x = runtime.getDeviceProperties, emulated.put(np.zeros((0, 1, 1, 1)))

    def together(index):
        with suppress(threading.BrokenBarrierError):
            both.wait()
        return properties(index)

    monkeypatch.setattr(runtime, "getDeviceProperties", together)
    clear_bounded_caches()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: ck.vjp(ck.psa, x, x), range(2)))
    assert [y.shape for y, _ in results] == [x.shape] * 2


def test_on_streams_in_a_new_process(gpu, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.hardening.threads"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"CUPY_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "all threads agree" in done.stdout, done.stderr
    assert any(tmp_path.iterdir()), "the kernels came from another cache"
