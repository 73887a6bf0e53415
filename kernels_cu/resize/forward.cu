// Nearest or bilinear resizing. A thread makes one pixel of the result: see params.cuh.
// A cell of weight 0 is not read, so that an infinity there does no harm.
#include "resize/params.cuh"

namespace ck {

template <class T, class Index, int kVector, bool kChannelsLast, bool kLinear>
CK_KERNEL resize(const T* x, T* y, const ResizeParams& params, VirtualBlock vblock) {
  using Real = Compute<T>;
  if (global_thread(vblock) >= params.count) return;
  const PixelVector<T, Index, kVector, kChannelsLast> pixel(params, global_thread(vblock), true);
  Division<Index> cells[3];
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    cells[a] = divide(position(params.axes[a], pixel.at[a]), params.axes[a].unit);
  }

  constexpr int kCorners = kLinear ? 4 : 1;
  Real corners[kCorners][kVector], weights[kCorners];
#pragma unroll
  for (int corner = 0; corner < kCorners; ++corner) {
    Index at[3] = {cells[0].quotient};
    weights[corner] = 1;
#pragma unroll
    for (int a = 1; a < 3; ++a) {
      const Index unit = params.axes[a].unit.value, past = kLinear ? cells[a].remainder : 0;
      const bool is_next = corner >> (a - 1) & 1;
      // On a cell exactly, both corners are that cell, with half of the weight each.
      at[a] = cells[a].quotient + (is_next && past > 0);
      if (kLinear) weights[corner] *= past ? Real(is_next ? past : unit - past) / Real(unit) : 0.5f;
    }
    pixel.load(x, false, at[0], at[1], at[2], corners[corner]);
  }
  if constexpr (kLinear) {
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      corners[0][i] = fma(weights[0], corners[0][i], weights[1] * corners[1][i]) +
                      fma(weights[2], corners[2][i], weights[3] * corners[3][i]);
    }
  }
  pixel.store(y, true, corners[0]);
}

}  // namespace ck
