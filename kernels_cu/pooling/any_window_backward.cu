// The gradient of pooling with any window, adaptive ones included, as a gather.
//
// A thread makes one pack of dx: kCells neighbours in a row or, in channels-last, kChannels of one
// cell. It visits every output whose window spans any of them. kCells must divide a row's length.
#include "common/reduce/warp.cuh"
#include "pooling/ranges.cuh"

namespace ck {

template <class T, class Index, class Tap, int kPool, int kRank, int kChannels, int kCells>
CK_KERNEL pool_any_window_backward(const T* dy, T* dx, const Tap* argmax,
                                   const PoolParams& params) {
  using Real = Compute<T>;
  constexpr int kVector = kChannels ? kChannels : 1, kCount = kCells * kVector;
  const Index tile = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (tile >= Index(params.tiles)) return;
  PoolCoord<Index> input = coord_of<kRank, kChannels>(params, tile), output = input;
  input.at[2] *= kCells;
  output.at[2] = 0;
  const AxisWindows<Index, kPool> windows[] = {
      {params.axes[0]}, {params.axes[1]}, {params.axes[2]}};
  Range<Index> box[] = {{0, 1}, {0, 1}, {0, 1}};
#pragma unroll
  for (int a = 3 - kRank; a < 3; ++a) box[a] = windows[a].outputs(input.at[a]);
  box[2].stop = windows[2].outputs(input.at[2] + kCells - 1).stop;

  KahanSum<Real> sums[kCount];
  Index(&at)[3] = output.at;
  for (at[0] = box[0].start; at[0] < box[0].stop; ++at[0]) {
    for (at[1] = box[1].start; at[1] < box[1].stop; ++at[1]) {
      Index taps[2] = {};
      Real counted = 1;
#pragma unroll
      for (int a = 3 - kRank; a < 2; ++a) {
        taps[a] = windows[a].tap(at[a], input.at[a]);
        counted *= windows[a].counted(at[a]);
      }
      if (taps[0] < 0 || taps[1] < 0) continue;
      const Index row = offset_of<kRank, kChannels>(params, true, output);
      const Index row_tap = tap_number(params, taps[0], taps[1], Index(0));
#pragma unroll 1
      for (Index o = box[2].start; o < box[2].stop; ++o) {
        const Index offset = row + o * (kChannels ? Index(params.channels) : 1);
        if constexpr (kPool == kArgmax) {
          // Most windows have their maximum elsewhere, and then dy is not even loaded.
#pragma unroll
          for (int c = 0; c < kVector; ++c) {
            const Index tap = Index(argmax[offset + c]) - row_tap;
            if (tap < 0 || tap >= Index(params.axes[2].window)) continue;
            const Index winner = windows[2].origin(o) + tap * windows[2].step() - input.at[2];
            if (winner < 0 || winner >= kCells) continue;
            const Real term = widen(dy[offset + c]);
#pragma unroll
            for (int w = 0; w < kCells; ++w) sums[w * kVector + c].add(w == winner ? term : 0);
          }
        } else {
          const auto pack = load_vector<Pack<T, kVector>>(dy + offset);
          const Real count = counted * windows[2].counted(o);
#pragma unroll
          for (int i = 0; i < kCount; ++i) {
            const Real term = mean_of<T>(widen(pack.values[i % kVector]), count);
            if (windows[2].tap(o, input.at[2] + i / kVector) >= 0) sums[i].add(term);
          }
        }
      }
    }
  }

  Pack<T, kCount> results;
#pragma unroll
  for (int i = 0; i < kCount; ++i) results.values[i] = narrow<T>(sums[i].total);
  store_vector(dx + offset_of<kRank, kChannels>(params, false, input), results);
}

}  // namespace ck
