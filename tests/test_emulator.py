"""The emulator must notice the faults that it stands guard against."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.kernel import Kernel
from tests.emulator import compiler
from tests.emulator.arrays import Fault


@pytest.fixture
def run(emulated, use_sources):
    def launch(body, size=64, data=None, cluster=1):
        source = f"""#include "common/types.cuh"
        namespace ck {{ CK_KERNEL probe(float* data) {{
          float* shared = static_cast<float*>(dynamic_shared_memory());
          const int i = threadIdx.x;
          {body}
        }} }}"""
        use_sources({"probe.cu": source})
        array = emulated.put(np.zeros(size, np.float32) if data is None else data)
        Kernel("probe.cu", "probe", 64, cluster=cluster).bind(current_device(), 2, 64, 256)(array)
        return emulated.get(array)

    return launch


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (i < 32) __syncthreads();", "some warps missed a barrier"),
        ("if (i != 5) __syncwarp();", "some lanes missed a barrier"),
        ("data[i + 1] = 1;", "wrote outside an array"),
        ("data[i - 1] = 1;", "wrote outside an array"),
        ("shared[i + 1] = 1;", "wrote past its shared memory"),
    ],
)
def test_faults_are_reported_and_the_next_launch_works(run, body, message):
    with pytest.raises(Fault, match=message):
        run(body)
    assert run("shared[i] = i; __syncthreads(); data[i] = shared[63 - i];")[0] == 63


def test_a_missing_barrier_spoils_the_result(run):
    assert np.isnan(run("shared[i] = i; data[i] += shared[63 - i];")).all()


def test_a_cluster_shares_memory_and_barriers(run):
    body = """cluster_wait();
    *map_shared_rank(shared + i, 1 - blockIdx.x) = blockIdx.x;
    cluster_sync();
    data[blockIdx.x] = shared[0];"""
    assert run(body, size=2, cluster=2).tolist() == [1, 0]
    with pytest.raises(Fault, match="some blocks missed a barrier"):
        run("if (blockIdx.x) cluster_sync();", cluster=2)


def test_float16_conversions_match_numpy(run):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    exact = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    values = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2, exact * 1.0003, [np.nan, np.inf]])
    values = values.astype(np.float32)
    body = f"for (int j = i; j < {values.size}; j += 64) data[j] = widen(narrow<Half>(data[j]));"
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run(body, data=values), values.astype(np.float16))


@pytest.fixture
def cache(emulated, monkeypatch, tmp_path):
    """An empty cache folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return compiler.cache_folder()


def answer(body):
    return compiler.load(f'extern "C" int answer() {{\n{body}\n}}', compiler.FOR_KERNELS).answer()


def test_only_a_change_of_code_compiles_again(cache):
    assert answer("return 1;") == answer('#line 7 "other.cu"\n\n  return 1;  // "One".') == 1
    assert len(list(cache.iterdir())) == 1
    assert [answer(f'return sizeof "//{text}";') for text in ("", "a")] == [3, 4]


def test_threads_compile_side_by_side(cache):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, ["return 1;", "return 2;"] * 2)) == [1, 2, 1, 2]
    assert [path.suffix for path in cache.iterdir()] == [".so"] * 2


def test_the_least_recently_used_library_is_dropped(cache):
    answer("return 1;")
    (used_again,) = cache.iterdir()
    os.utime(used_again, (0, 0))
    answer("return 2;")
    answer("return 1;")
    compiler.trim(cache, used_again.stat().st_size)
    assert list(cache.iterdir()) == [used_again]


def test_an_error_names_its_file_and_line(cache):
    with pytest.raises(Fault, match=r"other\.cu:7:.*missing"):
        answer('#line 7 "other.cu"\nreturn missing;')


def test_a_misaligned_access_traps(cache):
    code = 'extern "C" int load(const int* address) { return *address; }'
    path = compiler.load(code, compiler.FOR_KERNELS)._name
    program = f"from ctypes import *; CDLL('{path}').load(byref(c_int64(), 1))"
    status = subprocess.run([sys.executable, "-c", program], cwd=cache).returncode
    assert -status in (signal.SIGILL, signal.SIGTRAP)
