// Partial sums of dw, for the kernels that write them weight by weight.
#pragma once
#include "common/types.cuh"

namespace ck {

// A part has `size` elements. Its fastest axis has `channels`, and then padding up to a whole pack.
struct PartShape {
  int64 size;
  int64 channels;
};

// sum_parts.cu reads whole packs, so the last channel also clears the padding.
template <class Real>
CK_DEVICE void write_partial(Real* partials, const PartShape& shape, int64 part, int64 offset,
                             Real sum) {
  Real* place = partials + part * shape.size + offset;
  *place = sum;
  const int padding = -shape.channels & (16 / sizeof(Real) - 1);
  if (padding == 0 || offset % (shape.channels + padding) != shape.channels - 1) return;
  for (int i = 1; i <= padding; ++i) place[i] = 0;
}

}  // namespace ck
