// A pair is symmetric if its peer lists its row in return, with the two ranks swapped, and neither
// row has an earlier slot for that rank. If all pairs are, as in page views, the table is its own
// transpose, and dx is a gather like the forward pass.
#pragma once
#include "rank/table.cuh"

namespace ck {

// Reduces the flags that symmetry.cu wrote, one per block. A whole warp must call this.
CK_DEVICE bool is_symmetric(const int* asymmetry_flags, int count) {
  bool is_any_set = false;
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < count; i += 32) is_any_set |= asymmetry_flags[i];
  return !__any_sync(~0u, is_any_set);
}

}  // namespace ck
