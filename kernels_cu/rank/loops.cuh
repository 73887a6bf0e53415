// Loops that keep several loads in flight. A load past the end repeats the last one.
#pragma once
#include "common/types.cuh"

namespace ck {

CK_DEVICE int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Calls `use(i, load(i))` for every `step`th i from `begin` up to `end`.
template <int kAhead, class Load, class Use>
CK_DEVICE void walk(int begin, int end, int step, Load load, Use use) {
#pragma unroll 1
  for (int first = begin; first < end; first += kAhead * step) {
    decltype(load(0)) loaded[kAhead];
#pragma unroll
    for (int n = 0; n < kAhead; ++n) loaded[n] = load(min(first + n * step, end - 1));
#pragma unroll
    for (int n = 0; n < kAhead; ++n) {
      if (first + n * step < end) use(first + n * step, loaded[n]);
    }
  }
}

// The block shares out every i below `count`.
template <int kAhead = 4, class Load, class Use>
CK_DEVICE void walk_together(int count, Load load, Use use) {
  walk<kAhead>(threadIdx.x, count, blockDim.x, load, use);
}

}  // namespace ck
