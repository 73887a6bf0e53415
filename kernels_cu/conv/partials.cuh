// Writing the split-K workspace of dw, for the kernels that do so one weight at a time.
#pragma once
#include "common/types.cuh"

namespace ck {

// A slice has `size` elements. Its fastest axis has `channels`, padded to a whole 16-byte pack.
struct SliceShape {
  int64 size;
  int64 channels;
};

// split_k_reduce.cu reads whole packs, so the last channel also clears the padding.
template <class Real>
CK_DEVICE void write_partial(Real* workspace, const SliceShape& shape, int64 slice, int64 offset,
                             Real sum) {
  Real* partial = workspace + slice * shape.size + offset;
  *partial = sum;
  const int padding = -shape.channels & (16 / sizeof(Real) - 1);
  if (padding == 0 || offset % (shape.channels + padding) != shape.channels - 1) return;
  for (int i = 1; i <= padding; ++i) partial[i] = 0;
}

}  // namespace ck
