"""Loading sources, and launching with checked arguments."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupy_kernels._blocks.divisor import Divisor
from cupy_kernels._runtime import kernel, sources
from cupy_kernels._runtime.device import current_device
from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._types import FLOAT32

SOURCE = """#include "common/ptx.cuh"
#include "answer.cuh"
namespace ck {
using int64 = long long;
struct Pair {
  int small;
  int64 large;
};
template <class T, int kExtra> CK_KERNEL report(T* out, int count, Pair pair, T scale) {
  const T values[] = {T(kAnswer + kExtra), T(count), T(pair.small), T(pair.large), scale};
  if (threadIdx.x < 5) out[threadIdx.x] = values[threadIdx.x];
}
CK_KERNEL plain(float* out) { out[0] = kAnswer; }
}
"""


class Pair(NamedTuple):
    small: int
    large: int


VALUES = {"count": 3, "pair": Pair(-4, 2**40), "scale": 0.5}


@pytest.fixture
def write_header(use_sources):
    def write(answer):
        use_sources({"test.cu": SOURCE, "answer.cuh": f"constexpr int kAnswer = {answer};"})

    write(40)
    return write


def bind(**changes):
    report = Kernel("test.cu", "report", 32, T=FLOAT32, kExtra=2)
    return report.bind(current_device(), 1, 32, **VALUES | changes)


def report(device):
    out = device.put(np.zeros(5, np.float32))
    bind()(out)
    return device.get(out).tolist()


def test_values_arrive_with_their_declared_types(device, write_header):
    assert report(device) == [42, 3, -4, 2**40, 0.5]


def test_a_kernel_without_values(device, write_header):
    out = device.put(np.zeros(1, np.float32))
    Kernel("test.cu", "plain", 32).bind(current_device(), 1, 32)(out)
    assert device.get(out) == 40


def test_the_disk_cache_notices_a_header_edit(device, write_header):
    assert report(device)[0] == 42
    write_header(50)
    assert report(device)[0] == 52


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"count": 3.0}, TypeError, "report: count must be int32, not float"),
        ({"count": 2**31}, ValueError, "report: count must fit int32"),
        ({"scale": "1"}, TypeError, "report: scale must be float32, not str"),
        ({"pair": (1, 2)}, TypeError, "report: pair must be a named tuple of"),
        ({"pair": Pair(2**40, 1)}, ValueError, "report: pair.small must fit int32"),
        ({"other": 1}, TypeError, "report: takes the values"),
        ({"shared_bytes": 2**20}, ValueError, "report: cannot launch"),
    ],
)
def test_bad_values(emulated, write_header, changes, error, message):
    with pytest.raises(error, match=message):
        bind(**changes)


def test_bad_pointers_and_templates(emulated, write_header):
    for arrays in ([emulated.put(np.zeros(5))], [], [3]):
        with pytest.raises(TypeError, match=r"report: takes \(float\* out\), but got"):
            bind()(*arrays)
    with pytest.raises(TypeError, match=r"report: the template takes \['T', 'kExtra'\]"):
        Kernel("test.cu", "report", 32, T=FLOAT32)
    with pytest.raises(ValueError, match="no kernel named absent"):
        Kernel("test.cu", "absent", 32)


def test_the_log_names_each_configuration(emulated, write_header, monkeypatch, capsys):
    monkeypatch.setenv("CUPY_KERNELS_LOG", "1")
    bind()
    assert capsys.readouterr().err == "cupy_kernels: report<float, 2><<<1, 32, 0>>>\n"


def test_a_missing_source_says_what_to_do(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"lost\.cu is missing .* reinstall"):
        sources.splice("lost.cu", tmp_path)


def test_spliced_lines_keep_their_file_and_number(write_header):
    assert '#line 3 "test.cu"\nnamespace ck {' in kernel.load_source("test.cu")


@given(cols=st.integers(1, 2**29), index=st.integers(0, 2**31 - 1))
def test_a_divisor_is_exact_in_32_bits(cols, index):
    by = Divisor.of(cols)
    for n in (index, index // cols * cols, max(0, index // cols * cols - 1)):
        assert ((n * by.multiplier >> 32) + n) % 2**32 >> by.shift == n // cols
    assert by.multiplier < 2**32
