// Pooling with any window, adaptive ones included.
//
// kTeam lanes share an output, or in channels-last a pack of its channels, and take turns through
// the window. `argmax` lies as y does, and with it `y` may be null.
#include "common/reduce/warp.cuh"
#include "pooling/ranges.cuh"

namespace ck {

// Counts through a box in row-major order, kStep cells at a time.
template <class Index, int kRank, int kStep> struct Odometer {
  Index sizes[3];
  Index digits[3] = {};
  Index steps[3] = {};

  CK_DEVICE Odometer(const Range<Index> (&box)[3], Index first) {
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

// The first of the largest values that kTeam lanes hold.
template <int kTeam, class Real, class Index> CK_DEVICE void merge_lanes(Best<Real, Index>& best) {
#pragma unroll
  for (int distance = kTeam / 2; distance > 0; distance /= 2) {
    const Best<Real, Index> other{__shfl_xor_sync(~0u, best.value, distance),
                                  __shfl_xor_sync(~0u, best.tap, distance)};
    if (best.loses_to(other.value) || (other.tap < best.tap && !other.loses_to(best.value))) {
      best = other;
    }
  }
}

template <class T, class Index, class Tap, int kPool, int kRank, int kChannels, int kTeam>
CK_KERNEL pool_any_window(const T* x, T* y, Tap* argmax, const Planes& planes) {
  using Real = Compute<T>;
  constexpr int kLayers = kChannels ? kChannels : 1;
  constexpr bool kTakesMax = kPool == kMax || kPool == kArgmax;
  const Index tile = Index(blockIdx.x) * (blockDim.x / kTeam) + threadIdx.x / kTeam;
  const int member = threadIdx.x % kTeam;
  // Spare lanes repeat the last output, since the shuffles need them.
  const auto output = place_of<kRank, kChannels>(planes, min(tile, Index(planes.tiles) - 1));
  const Windows<Index, kPool> windows[] = {{planes.axes[0]}, {planes.axes[1]}, {planes.axes[2]}};
  Range<Index> box[] = {{0, 1}, {0, 1}, {0, 1}};
  Index cells = 1;
  Real counted = 1;
#pragma unroll
  for (int a = 3 - kRank; a < 3; ++a) {
    box[a] = windows[a].taps(output.at[a]);
    cells *= box[a].stop - box[a].start;
    counted *= windows[a].counted(output.at[a]);
  }

  Best<Real, Index> best[kLayers];
  KahanSum<Real> sums[kLayers];
#pragma unroll
  for (int c = 0; c < kLayers; ++c) {
    best[c] = {-infinity<Real>(), tap_number(planes, box[0].start, box[1].start, box[2].start)};
  }
  Odometer<Index, kRank, kTeam> odometer(box, member);
#pragma unroll 4
  for (Index i = member; i < cells; i += kTeam, odometer.advance()) {
    Place<Index> cell = output;
    Index taps[3] = {};
#pragma unroll
    for (int a = 3 - kRank; a < 3; ++a) {
      taps[a] = box[a].start + odometer.digits[a];
      cell.at[a] = windows[a].origin(output.at[a]) + taps[a] * windows[a].step();
    }
    const auto pack =
        load_vector<Pack<T, kLayers>>(x + offset_of<kRank, kChannels>(planes, false, cell));
#pragma unroll
    for (int c = 0; c < kLayers; ++c) {
      const Real value = widen(pack.values[c]);
      if (kTakesMax) best[c].offer(value, tap_number(planes, taps[0], taps[1], taps[2]));
      if (!kTakesMax) sums[c].add(value);
    }
  }

  Pack<T, kLayers> results;
#pragma unroll
  for (int c = 0; c < kLayers; ++c) {
    if constexpr (kTakesMax) {
      merge_lanes<kTeam>(best[c]);
      results.values[c] = narrow<T>(best[c].value);
    } else {
      const Real total = reduce_lanes<kTeam>(sums[c].total, Plus{});
      results.values[c] = narrow<T>(mean_of<T>(total, counted));
    }
  }
  if (member > 0 || tile >= Index(planes.tiles)) return;
  const Index offset = offset_of<kRank, kChannels>(planes, true, output);
  if (y) store_vector(y + offset, results);
#pragma unroll
  for (int c = 0; kPool == kArgmax && c < kLayers; ++c) argmax[offset + c] = best[c].tap;
}

}  // namespace ck
