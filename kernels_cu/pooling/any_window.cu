// Pooling with any window, adaptive ones included.
//
// kLanes lanes compute one output, or in channels-last one pack of its channels, and stride through
// its window. `argmax` has y's layout. If it is given, `y` may be null.
#include "common/reduce/warp.cuh"
#include "pooling/ranges.cuh"

namespace ck {

// Iterates over a box in row-major order, kStep cells at a time, with no division in the loop.
template <class Index, int kRank, int kStep> struct WindowIterator {
  Index sizes[3];
  Index digits[3] = {};
  Index steps[3] = {};

  CK_DEVICE WindowIterator(const Range<Index> (&box)[3], Index first) {
    Index step = kStep;
#pragma unroll
    for (int a = 2; a >= 3 - kRank; --a) {
      sizes[a] = box[a].stop - box[a].start;
      const bool wraps = kStep > 1 && a > 3 - kRank;
      digits[a] = wraps ? first % sizes[a] : first;
      steps[a] = wraps ? step % sizes[a] : step;
      first = wraps ? first / sizes[a] : 0;
      step = wraps ? step / sizes[a] : 0;
    }
  }

  CK_DEVICE void advance() {
    bool carry = false;
#pragma unroll
    for (int a = 2; a >= 3 - kRank; --a) {
      digits[a] += steps[a] + carry;
      carry = digits[a] >= sizes[a];
      if (carry) digits[a] -= sizes[a];
    }
  }
};

// An argmax all-reduce among kLanes lanes. The lowest tap wins a tie.
template <int kLanes, class Real, class Index>
CK_DEVICE void argmax_lanes(ArgMax<Real, Index>& best) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    const ArgMax<Real, Index> other{__shfl_xor_sync(~0u, best.value, distance),
                                    __shfl_xor_sync(~0u, best.tap, distance)};
    if (best.loses_to(other.value) || (other.tap < best.tap && !other.loses_to(best.value))) {
      best = other;
    }
  }
}

template <class T, class Index, class Tap, int kPool, int kRank, int kChannels, int kLanes>
CK_KERNEL pool_any_window(const T* x, T* y, Tap* argmax, const PoolParams& params) {
  using Real = Compute<T>;
  constexpr int kVector = kChannels ? kChannels : 1;
  constexpr bool kTakesMax = kPool == kMax || kPool == kArgmax;
  const Index tile = Index(blockIdx.x) * (blockDim.x / kLanes) + threadIdx.x / kLanes;
  const int lane = threadIdx.x % kLanes;
  // Spare lanes repeat the last output, since the shuffles need them.
  const auto output = coord_of<kRank, kChannels>(params, min(tile, Index(params.tiles) - 1));
  const AxisWindows<Index, kPool> windows[] = {
      {params.axes[0]}, {params.axes[1]}, {params.axes[2]}};
  Range<Index> box[] = {{0, 1}, {0, 1}, {0, 1}};
  Index cells = 1;
  Real counted = 1;
#pragma unroll
  for (int a = 3 - kRank; a < 3; ++a) {
    box[a] = windows[a].taps(output.at[a]);
    cells *= box[a].stop - box[a].start;
    counted *= windows[a].counted(output.at[a]);
  }

  ArgMax<Real, Index> best[kVector];
  KahanSum<Real> sums[kVector];
#pragma unroll
  for (int c = 0; c < kVector; ++c) {
    best[c] = {-infinity<Real>(), tap_number(params, box[0].start, box[1].start, box[2].start)};
  }
  WindowIterator<Index, kRank, kLanes> iterator(box, lane);
#pragma unroll 4
  for (Index i = lane; i < cells; i += kLanes, iterator.advance()) {
    PoolCoord<Index> cell = output;
    Index taps[3] = {};
#pragma unroll
    for (int a = 3 - kRank; a < 3; ++a) {
      taps[a] = box[a].start + iterator.digits[a];
      cell.at[a] = windows[a].origin(output.at[a]) + taps[a] * windows[a].step();
    }
    const auto pack =
        load_vector<Pack<T, kVector>>(x + offset_of<kRank, kChannels>(params, false, cell));
#pragma unroll
    for (int c = 0; c < kVector; ++c) {
      const Real value = widen(pack.values[c]);
      if (kTakesMax) best[c].update(value, tap_number(params, taps[0], taps[1], taps[2]));
      if (!kTakesMax) sums[c].add(value);
    }
  }

  Pack<T, kVector> results;
#pragma unroll
  for (int c = 0; c < kVector; ++c) {
    if constexpr (kTakesMax) {
      argmax_lanes<kLanes>(best[c]);
      results.values[c] = narrow<T>(best[c].value);
    } else {
      const Real total = reduce_lanes<kLanes>(sums[c].total, Plus{});
      results.values[c] = narrow<T>(mean_of<T>(total, counted));
    }
  }
  if (lane > 0 || tile >= Index(params.tiles)) return;
  const Index offset = offset_of<kRank, kChannels>(params, true, output);
  if (y) store_vector(y + offset, results);
#pragma unroll
  for (int c = 0; kPool == kArgmax && c < kVector; ++c) argmax[offset + c] = best[c].tap;
}

}  // namespace ck
