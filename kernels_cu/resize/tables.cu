// The weights of resizing, or of its gradient, as a BandTable for each axis. They are worked out in
// double precision, from exact positions.
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"
#include "resize/axis.cuh"

namespace ck {

// The filter is `width` units to a cell, and reaches `below` and `above` a cell.
struct FilterAxis {
  AxisScale scale;
  int64 width;
  int64 below;
  int64 above;
  int64 first_total;
  BandTable table;
};

// A radius of 0 is nearest, 1 linear and 2 cubic. `sharpness` is the parameter a of Keys' cubic.
struct FilterParams {
  FilterAxis axes[3];
  double sharpness;
  int radius;
};

// The cells that an output reads.
CK_DEVICE Band<int64> cells_near(const FilterAxis& axis, int64 output) {
  const int64 at = position(axis.scale, output), last = axis.scale.inputs.value - 1;
  const int64 first = at < axis.above ? 0 : divide(at - axis.above, axis.scale.unit).quotient + 1;
  return {min(first, last), min(divide(at + axis.below - 1, axis.scale.unit).quotient, last) + 1};
}

CK_DEVICE double tap_weight(const FilterParams& params, const FilterAxis& axis, int64 output,
                            int64 tap) {
  const double x = fabs(double(tap * axis.scale.unit.value - position(axis.scale, output))) /
                   double(axis.width);
  const double a = params.sharpness;
  if (x >= params.radius) return 0;
  if (params.radius == 1) return 1 - x;
  return x < 1 ? (x - 1) * ((a + 2) * x * x - x - 1) : a * (x - 1) * (x - 2) * (x - 2);
}

// For antialiasing: the sum of each output's weights on real cells. One warp for each.
CK_KERNEL resize_totals(double* totals, const FilterParams& params, int64 count,
                        VirtualBlock vblock) {
  const int64 index = global_thread(vblock) / 32;
  if (index >= count) return;
  const FilterAxis& axis =
      params.axes[(index >= params.axes[1].first_total) + (index >= params.axes[2].first_total)];
  const int64 output = index - axis.first_total;
  const Band<int64> cells = cells_near(axis, output);
  double total = 0;
  for (int64 cell = cells.begin + threadIdx.x % 32; cell < cells.end; cell += 32) {
    total += tap_weight(params, axis, output, cell);
  }
  total = reduce_lanes<32>(total, Plus{});
  if (threadIdx.x % 32 == 0) totals[index] = total;
}

// One thread for each weight. `totals` is null without antialiasing.
template <class Real, class Index, bool kBackward>
CK_KERNEL resize_tables(const double* totals, Index* bands, Real* weights,
                        const FilterParams& params, int64 count, VirtualBlock vblock) {
  const int64 index = global_thread(vblock);
  if (index >= count) return;
  const FilterAxis& axis = params.axes[(index >= params.axes[1].table.first_weight) +
                                       (index >= params.axes[2].table.first_weight)];
  const auto [tap, target] = divide(index - axis.table.first_weight, axis.table.targets);
  const Band<int64> band = kBackward ? outputs_near(axis.scale, target, axis.below, axis.above)
                                     : cells_near(axis, target);
  if (tap == 0) {
    reinterpret_cast<Band<Index>*>(bands)[axis.table.first_band + target] = {Index(band.begin),
                                                                             Index(band.end)};
  }
  if (band.begin + tap >= band.end) return;
  const int64 output = kBackward ? band.begin + tap : target;
  const int64 cell = kBackward ? target : band.begin + tap;
  double weight = params.radius == 0;
  if (totals) {
    weight = tap_weight(params, axis, output, cell) / totals[axis.first_total + output];
  } else {
    // A cell at an end stands in for the taps beyond it.
    const int64 first = cell == 0 ? -params.radius : cell;
    const int64 last = cell + (cell == axis.scale.inputs.value - 1 ? params.radius : 0);
    for (int64 at = first; at <= last; ++at) weight += tap_weight(params, axis, output, at);
  }
  weights[index] = weight;
}

}  // namespace ck
