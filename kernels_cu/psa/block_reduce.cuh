// The block reduction of kernels whose lanes each own a pixel.
#pragma once
#include "common/warp_tile.cuh"

namespace ck {

// A block all-reduce among the lanes of the same index. The whole block calls this.
template <class Real, class Combine>
CK_DEVICE Real reduce_across_warps(Real value, Real identity, Combine combine) {
  const auto slot = [](int warp, int lane) -> Real& {
    return warp_scratch<Real>(warp).values[lane + warp];
  };
  slot(warp_index(), lane_index()) = value;
  __syncthreads();
  // Through shared memory, each lane's values go to 2^bits adjacent threads, which shuffle them.
  const int bits = 32 - __clz(warp_count() - 1);
  for (int i = threadIdx.x; i < kWarpTile << bits; i += blockDim.x) {
    const int lane = i >> bits, warp = i - (lane << bits);
    value = warp < warp_count() ? slot(warp, lane) : identity;
#pragma unroll 1
    for (int distance = 1; distance < 1 << bits; distance *= 2) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    if (warp < warp_count()) slot(warp, lane) = value;
  }
  __syncthreads();
  value = slot(warp_index(), lane_index());
  __syncwarp();
  return value;
}

}  // namespace ck
