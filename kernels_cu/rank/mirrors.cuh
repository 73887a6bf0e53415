// A pair is mirrored if its peer has the rank that it is listed with, and lists the row in return,
// once each. Where all are, as in page views, a row of the table also names those who list it.
#pragma once
#include "rank/table.cuh"

namespace ck {

// mirrors.cu leaves a flag for each of its blocks. Needs a whole warp.
CK_DEVICE bool is_mirrored(const int* flags, int count) {
  bool is_raised = false;
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < count; i += 32) is_raised |= flags[i];
  return !__any_sync(~0u, is_raised);
}

}  // namespace ck
