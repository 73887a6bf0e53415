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

// The inverse: the positions in [first, stop) that repeat a cell, in ascending order.
template <class Index> class Repeats {
 public:
  Index position;

  Repeats() = default;

  CK_DEVICE Repeats(const Boundary& boundary, Index cell, Index first, Index stop) {
    if (boundary.kind == kPeriodicBoundary) {
      const Index image = Index(boundary.mirror) - cell, period = boundary.period.value;
      const bool has_image = image >= Index(boundary.size) && image < period;
      const Index own = modulo(cell - first, boundary.period);
      const Index mirrored = has_image ? modulo(image - first, boundary.period) : own;
      position = first + min(own, mirrored);
      stop_ = stop;
      gap_ = has_image ? max(own, mirrored) - min(own, mirrored) : period;
      next_gap_ = has_image ? period - gap_ : period;
    } else {
      const bool is_edge = boundary.kind == kEdgeBoundary;
      position = is_edge && cell == 0 ? first : max(first, cell);
      stop_ = is_edge && cell == Index(boundary.size) - 1 ? stop : min(stop, cell + 1);
      gap_ = next_gap_ = 1;
    }
  }

  CK_DEVICE bool is_done() const { return position >= stop_; }

  // A cell and its mirror image take turns, and so do the gaps between them.
  CK_DEVICE void advance() {
    const Index gap = gap_;
    position += gap;
    gap_ = next_gap_;
    next_gap_ = gap;
  }

 private:
  Index stop_, gap_, next_gap_;
};

}  // namespace ck
