"""The emulator must notice the faults that it stands guard against."""

import numpy as np
import pytest

from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.kernel import Kernel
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
