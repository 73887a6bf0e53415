// The gradient of nearest or bilinear resizing, as a gather without atomics. See gather.cuh.
// kLanes lanes compute one pixel of dx, and divide among them the columns of dy that depend on it.
#include "common/reduce/warp.cuh"
#include "resize/gather.cuh"

namespace ck {

// The outputs along one axis to which an input cell contributes.
template <bool kLinear, class Index> struct Footprint : Band<Index> {
  const AxisScale& axis;
  Index centre;

  CK_DEVICE Footprint(const AxisScale& axis, Index cell)
      : Band<Index>(
            outputs_near<Index>(axis, cell, kLinear ? axis.unit.value : 1, axis.unit.value)),
        axis(axis),
        centre(cell * Index(axis.unit.value)) {}

  // The interpolation weight, multiplied by `axis.unit`.
  CK_DEVICE Index weight(Index output) const {
    const Index gap = clamped_position(axis, output) - centre;
    return Index(axis.unit.value) - max(gap, -gap);
  }
};

template <class T, class Index, int kVector, bool kChannelsLast, bool kLinear, int kLanes>
CK_KERNEL resize_backward(const T* dy, T* dx, const ResizeParams& params, VirtualBlock vblock) {
  using Real = Compute<T>;
  const int64 index = global_thread(vblock) / kLanes;
  const int lane = threadIdx.x % kLanes;
  const PixelVector<T, Index, kVector, kChannelsLast> pixel(params, min(index, params.count - 1),
                                                            false);
  const Footprint<false, Index> depth(params.axes[0], pixel.at[0]);
  const Footprint<kLinear, Index> rows(params.axes[1], pixel.at[1]),
      cols(params.axes[2], pixel.at[2]);
  const Real inverse_units =
      kLinear ? 1 / (Real(rows.axis.unit.value) * Real(cols.axis.unit.value)) : 1;

  Real sums[kVector] = {};
#pragma unroll 1
  for (Index d = depth.begin; d < depth.end; ++d) {
#pragma unroll 1
    for (Index h = rows.begin; h < rows.end; ++h) {
      const Real row_weight = kLinear ? inverse_units * Real(rows.weight(h)) : 1;
      Real row[kVector] = {};
#pragma unroll 4
      for (Index w = cols.begin + lane; w < cols.end; w += kLanes) {
        const Pack<T, kVector> pack = pixel.load(dy, true, d, h, w);
        const Real weight = kLinear ? row_weight * Real(cols.weight(w)) : 1;
#pragma unroll
        for (int i = 0; i < kVector; ++i) row[i] = fma(weight, widen(pack.values[i]), row[i]);
      }
#pragma unroll
      for (int i = 0; i < kVector; ++i) sums[i] += row[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kVector; ++i) sums[i] = reduce_lanes<kLanes>(sums[i], Plus{});
  if (index < params.count && lane == 0) pixel.store(dx, false, narrowed<T>(sums));
}

}  // namespace ck
