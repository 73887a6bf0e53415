// Nearest or bilinear resizing. A thread makes one pixel of the result: see gather.cuh.
// A cell of weight 0 is not read, so that an infinity there does no harm. Nearest takes any type.
#include "resize/gather.cuh"

namespace ck {

template <class T, class Index, int kVector, bool kChannelsLast, bool kLinear>
CK_KERNEL resize(const T* x, T* y, const ResizeParams& params, VirtualBlock vblock) {
  if (global_thread(vblock) >= params.count) return;
  const PixelVector<T, Index, kVector, kChannelsLast> pixel(params, global_thread(vblock), true);
  Division<Index> cells[3];
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    cells[a] = divide(clamped_position(params.axes[a], pixel.at[a]), params.axes[a].unit);
  }
  if constexpr (kLinear) {
    using Real = Compute<T>;
    Pack<T, kVector> corners[4];
    Real weights[4], sums[kVector];
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      Index at[3] = {cells[0].quotient};
      weights[corner] = 1;
#pragma unroll
      for (int a = 1; a < 3; ++a) {
        const Index unit = params.axes[a].unit.value, past = cells[a].remainder;
        const bool is_next = corner >> (a - 1) & 1;
        // On a cell exactly, both corners are that cell, with half of the weight each.
        at[a] = cells[a].quotient + (is_next && past > 0);
        weights[corner] *= past ? Real(is_next ? past : unit - past) / Real(unit) : 0.5f;
      }
      corners[corner] = pixel.load(x, false, at[0], at[1], at[2]);
    }
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const auto value = [&](int corner) { return widen(corners[corner].values[i]); };
      sums[i] = fma(weights[0], value(0), weights[1] * value(1)) +
                fma(weights[2], value(2), weights[3] * value(3));
    }
    pixel.store(y, true, narrowed<T>(sums));
  } else {
    const auto [d, h, w] = cells;
    pixel.store(y, true, pixel.load(x, false, d.quotient, h.quotient, w.quotient));
  }
}

}  // namespace ck
