"""An operation with its own list of inputs and outputs, and a weight for each position."""

import numpy as np
import pytest

from cupy_kernels._blocks.reduce import ReduceKernel, ReduceTraits, arrange, launch, plan
from cupy_kernels._runtime.device import current_device
from tests.support.compare import assert_same
from tests.support.plans import modes

SOURCE = """
#include "common/reduce/reduce_then_apply.cuh"

namespace ck {

// h = x + residual, total = sum(h * weight * dy), y = h * weight + (total if kAddsTotal).
template <bool kAddsTotal> struct Weighted : ReduceOperation {
  enum Input { kX, kResidual, kDy };
  static constexpr int kInputs = 3, kOutputs = 2;
  static constexpr bool kUsesPosition = true, kApplyUsesState = kAddsTotal;
  using Item = Element<float, kInputs>;
  using State = SumState<float>;
  using Coefficients = State;

  const float* weight;
  float* totals;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants, const Item (&elements)[kCount]) const {
    state.value += sum_of(elements, [&](Item e) {
      return (e.in[kX] + e.in[kResidual]) * weight[e.position] * e.in[kDy];
    });
  }

  CK_DEVICE Coefficients finalize(Constants, State state) const { return state; }

  CK_DEVICE Pack<float, kOutputs> apply(Constants, Coefficients total, Item e) const {
    const float h = e.in[kX] + e.in[kResidual];
    return {{h * weight[e.position] + (kAddsTotal ? total.value : 0), h}};
  }

  CK_DEVICE void write_slice(int64 slice, State state) const { totals[slice] = state.value; }
};

template <class T, class Map, int kMode, bool kAddsTotal>
CK_KERNEL weighted(const T* x, const T* residual, const T* dy, T* y, T* h, T* partials,
                   T* coefficients, const T* weight, T* totals, const ReduceParams& params) {
  const ReduceArrays<T, 3, 2> arrays{{x, residual, dy}, {y, h}, partials, coefficients};
  reduce_then_apply<Map, kMode>(Weighted<kAddsTotal>{{}, weight, totals}, params, arrays);
}

}  // namespace ck
"""
ROWS_SPLIT = "RowMap PARTIAL, RowMap COMBINE, RowMap APPLY"
COLUMNS_SPLIT = "ColumnMap PARTIAL, RowMap COMBINE, ColumnMap APPLY"


@pytest.fixture(autouse=True)
def _with_the_source(use_sources):
    use_sources({"weighted.cu": SOURCE})
    yield
    launch._launches.cache_clear()


def check(device, shape, axes, *, adds_total=True, keeps_h=True):
    """Small integers make every sum exact. h is written over the residual."""
    random = np.random.default_rng(0)
    x, residual, dy = random.integers(-2, 3, (3, *shape)).astype(np.float32)
    weight_shape = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    weight = random.integers(1, 10, weight_shape).astype(np.float32)
    totals = ((x + residual) * weight * dy).sum(axes, keepdims=True)

    inputs = device.put_all(x, residual, dy)
    y, sums = device.put_all(np.full_like(x, np.nan), np.full_like(totals, np.nan))
    traits = ReduceTraits(inputs=3, state_reals=1, coefficient_reals=int(adds_total))
    kernel = ReduceKernel("weighted.cu", "weighted", traits, (("kAddsTotal", adds_total),))
    arranged = arrange(shape, axes, range(len(shape)))[1]
    kernel.run(arranged, inputs, [y, inputs[1] if keeps_h else None], device.put(weight), sums)

    assert_same(device.get(sums), totals)
    assert_same(device.get(y), (x + residual) * weight + adds_total * totals)
    assert_same(device.get(inputs[1]), x + residual if keeps_h else residual)


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((70, 24), (1,), "RowMap IN_REGISTERS"),
        ((7, 301), (1,), "RowMap IN_REGISTERS"),
        ((3, 5, 201), (0, 2), "RowMap IN_REGISTERS"),
        ((3, 3000), (1,), "RowMap IN_SHARED"),
        ((9, 2, 2001), (0, 2), "RowMap IN_CLUSTER"),
        ((2, 100_001), (1,), ROWS_SPLIT),
        ((70, 3, 5), (1,), "ColumnMap IN_REGISTERS"),
        ((2, 150, 72), (1,), "ColumnMap IN_SHARED"),
        ((700, 40), (0,), "ColumnMap IN_CLUSTER"),
        ((4000, 8, 3), (0, 2), COLUMNS_SPLIT),
        ((20, 24, 49), (0, 2), "BandMap IN_SHARED"),
        ((100, 20, 49), (0, 2), "BandMap IN_CLUSTER"),
    ],
    ids=str,
)
def test_each_thread_map_and_mode(device, launches, shape, axes, expected):
    if "CLUSTER" in expected and not current_device().has_clusters:
        pytest.skip("needs clusters")
    check(device, shape, axes)
    assert modes(launches) == expected


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [((9, 9001), (1,), "RowMap L2_RESIDENT"), ((601, 96), (0,), "ColumnMap L2_RESIDENT")],
    ids=str,
)
def test_in_the_l2_cache(device, launches, monkeypatch, shape, axes, expected):
    monkeypatch.setattr(plan, "MIN_L2_MULTIPLE", 0)
    monkeypatch.setattr(plan, "MIN_L2_BYTES_PER_SM", 0)
    monkeypatch.setattr(plan, "_on_chip", lambda *arguments: [])
    check(device, shape, axes)
    assert modes(launches) == expected


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((3, 1500), (1,), "RowMap SINGLE_PASS"),
        ((100, 40), (0,), "ColumnMap SINGLE_PASS"),
        ((2, 20_001), (1,), "RowMap PARTIAL, RowMap COMBINE"),
    ],
    ids=str,
)
def test_results_that_do_not_wait_for_the_total(device, launches, shape, axes, expected):
    check(device, shape, axes, adds_total=False)
    assert modes(launches) == expected


def test_a_later_output_may_be_left_out(device):
    check(device, (7, 301), (1,), keeps_h=False)
