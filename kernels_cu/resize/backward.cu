// The gradient of resizing, as a gather: no result is written twice. See grid.cuh.
// kTeam lanes make one pixel of dx, and share out the columns of dy that depend on it.
#include "common/reduce/warp.cuh"
#include "resize/grid.cuh"

namespace ck {

// The first output whose position is at least `units`, before it is kept within the input.
template <class Index> CK_DEVICE Index first_from(const Scale& axis, Index units) {
  const Index gap = max(units - Index(axis.start), Index(0)) + Index(axis.step.value) - 1;
  return min(divide(gap, axis.step).quotient, Index(axis.outputs.value));
}

// The outputs in which a cell has some weight.
template <bool kLinear, class Index> struct Reach {
  const Scale& axis;
  Index centre, begin, end;

  CK_DEVICE Reach(const Scale& axis, Index cell) : axis(axis) {
    const Index unit = axis.unit.value;
    centre = cell * unit;
    begin = cell == 0 ? 0 : first_from(axis, kLinear ? centre - unit + 1 : centre);
    end = cell == axis.inputs.value - 1 ? axis.outputs.value : first_from(axis, centre + unit);
  }

  // Times the unit.
  CK_DEVICE Index weight(Index output) const {
    const Index gap = position(axis, output) - centre;
    return Index(axis.unit.value) - max(gap, -gap);
  }
};

template <class T, class Index, int kLayers, bool kChannelsLast, bool kLinear, int kTeam>
CK_KERNEL resize_backward(const T* dy, T* dx, const Resizing& grid, VirtualBlock vblock) {
  using Real = Compute<T>;
  const int64 index = global_thread(vblock) / kTeam;
  const int member = threadIdx.x % kTeam;
  const Layers<T, Index, kLayers, kChannelsLast> pixel(grid, min(index, grid.count - 1), false);
  const Reach<false, Index> depth(grid.axes[0], pixel.at[0]);
  const Reach<kLinear, Index> rows(grid.axes[1], pixel.at[1]), cols(grid.axes[2], pixel.at[2]);
  const Real share = kLinear ? 1 / (Real(rows.axis.unit.value) * Real(cols.axis.unit.value)) : 1;

  Real sums[kLayers] = {};
#pragma unroll 1
  for (Index d = depth.begin; d < depth.end; ++d) {
#pragma unroll 1
    for (Index h = rows.begin; h < rows.end; ++h) {
      const Real row_weight = kLinear ? share * Real(rows.weight(h)) : 1;
      Real row[kLayers] = {};
#pragma unroll 4
      for (Index w = cols.begin + member; w < cols.end; w += kTeam) {
        Real values[kLayers];
        pixel.load(dy, true, d, h, w, values);
        const Real weight = kLinear ? row_weight * Real(cols.weight(w)) : 1;
#pragma unroll
        for (int i = 0; i < kLayers; ++i) row[i] = fma(weight, values[i], row[i]);
      }
#pragma unroll
      for (int i = 0; i < kLayers; ++i) sums[i] += row[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kLayers; ++i) sums[i] = reduce_lanes<kTeam>(sums[i], Plus{});
  if (index < grid.count && member == 0) pixel.store(dx, false, sums);
}

}  // namespace ck
