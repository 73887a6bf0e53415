// Where the outputs of one axis lie among its cells, in exact integers.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// Output i lies at cell `(i * step + start) / unit` of the input.
struct AxisScale {
  Divisor inputs;
  Divisor outputs;
  Divisor step;
  Divisor unit;
  int64 start;
};

// Indices from `begin` up to `end`.
template <class Index> struct alignas(2 * sizeof(Index)) Band {
  Index begin;
  Index end;
};

// An output's position in the input, multiplied by `axis.unit`.
template <class Index> CK_DEVICE Index position(const AxisScale& axis, Index output) {
  return output * Index(axis.step.value) + Index(axis.start);
}

template <class Index> CK_DEVICE Index clamped_position(const AxisScale& axis, Index output) {
  const Index last = Index(axis.inputs.value - 1) * Index(axis.unit.value);
  return min(max(position(axis, output), Index(0)), last);
}

// The first output whose position is at least `units`.
template <class Index> CK_DEVICE Index first_from(const AxisScale& axis, Index units) {
  const Index gap = max(units - Index(axis.start), Index(0)) + Index(axis.step.value) - 1;
  return min(divide(gap, axis.step).quotient, Index(axis.outputs.value));
}

// The outputs that lie less than `below` units before a cell, or less than `above` after it. The
// cells at the ends also take all those beyond.
template <class Index>
CK_DEVICE Band<Index> outputs_near(const AxisScale& axis, Index cell, Index below, Index above) {
  const Index centre = cell * Index(axis.unit.value);
  const bool is_last = cell == Index(axis.inputs.value) - 1;
  return {cell == 0 ? 0 : first_from(axis, centre - below + 1),
          is_last ? Index(axis.outputs.value) : first_from(axis, centre + above)};
}

// A banded matrix. Target t adds up the sources of band `first_band + t`, and the weight of its jth
// is number `first_weight + j * targets + t`. No band is wider than `taps`.
struct BandTable {
  Divisor targets;
  int64 taps;
  int64 first_band;
  int64 first_weight;
};

}  // namespace ck
