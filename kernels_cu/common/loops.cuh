// Unrolled loops that issue several loads before the first use, to hide their latency.
#pragma once
#include "common/types.cuh"

namespace ck {

CK_DEVICE int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Calls `use(i, load(i))` for every `step`th i in [begin, end). Loads past the end are clamped to
// the last index, so that they need no branch.
template <int kUnroll, class Load, class Use>
CK_DEVICE void unrolled_for(int begin, int end, int step, Load load, Use use) {
#pragma unroll 1
  for (int first = begin; first < end; first += kUnroll * step) {
    decltype(load(0)) loaded[kUnroll];
#pragma unroll
    for (int n = 0; n < kUnroll; ++n) loaded[n] = load(min(first + n * step, end - 1));
#pragma unroll
    for (int n = 0; n < kUnroll; ++n) {
      if (first + n * step < end) use(first + n * step, loaded[n]);
    }
  }
}

// The same over [0, count), strided across the block's threads.
template <int kUnroll = 4, class Load, class Use>
CK_DEVICE void block_strided_for(int count, Load load, Use use) {
  unrolled_for<kUnroll>(threadIdx.x, count, blockDim.x, load, use);
}

}  // namespace ck
