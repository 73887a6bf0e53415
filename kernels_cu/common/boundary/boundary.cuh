// How an axis continues past its ends. A position is any integer, and a cell is a real one.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// Wrapping and both reflections are periodic.
enum BoundaryKind { kConstantBoundary, kEdgeBoundary, kPeriodicBoundary };

// Within a period, a position p past the real cells repeats cell `mirror - p`.
struct Boundary {
  int64 size;
  Divisor period;
  int64 mirror;
  int kind;
};

template <class Index> CK_DEVICE bool is_within(Index position, int64 size) {
  return wrapping(position) < Wrapping<Index>(size);
}

// Never negative.
template <class Index> CK_DEVICE Index modulo(Index number, const Divisor& by) {
  const Index remainder = divide(number < 0 ? ~number : number, by).remainder;
  return number < 0 ? Index(by.value) - 1 - remainder : remainder;
}

// The cell that a position repeats, or -1 for the constant.
template <class Index> CK_DEVICE Index cell_at(const Boundary& boundary, Index position) {
  if (is_within(position, boundary.size)) return position;
  if (boundary.kind == kConstantBoundary) return -1;
  if (boundary.kind == kEdgeBoundary) return position < 0 ? 0 : Index(boundary.size) - 1;
  const Index phase = modulo(position, boundary.period);
  return phase < Index(boundary.size) ? phase : Index(boundary.mirror) - phase;
}

// The inverse: calls `visit` with each position in [first, stop) that repeats a cell.
template <class Index, class Visit>
CK_DEVICE void for_each_position(const Boundary& boundary, Index cell, Index first, Index stop,
                                 Visit visit) {
  const bool is_periodic = boundary.kind == kPeriodicBoundary;
  const Index image = Index(boundary.mirror) - cell, period = boundary.period.value;
  const bool has_image = is_periodic && image >= Index(boundary.size) && image < period;
  if (!is_periodic) {
    const bool is_edge = boundary.kind == kEdgeBoundary;
    if (!is_edge || cell > 0) first = max(first, cell);
    if (!is_edge || cell < Index(boundary.size) - 1) stop = min(stop, cell + 1);
  }
#pragma unroll 1
  for (int side = 0; side <= has_image; ++side) {
    // Other boundaries have a period of 1.
    const Index begin = first + modulo((side ? image : cell) - first, boundary.period);
#pragma unroll 1
    for (Index position = begin; position < stop; position += period) visit(position);
  }
}

}  // namespace ck
