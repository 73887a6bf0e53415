// Points of an image or a mask, which are numbered row by row.
#pragma once
#include "common/divisor.cuh"

namespace ck {

struct Point {
  int row;
  int col;
};

// `multiplier` and `shift` are the 32-bit fields of a Divisor by `cols`.
struct Extent {
  int rows;
  int cols;
  unsigned multiplier;
  int shift;
};

// Requires index >= 0. An index past the end gives a row past the end.
CK_DEVICE Point point_at(Extent extent, int index) {
  const Division<int> at = divide(index, Divisor{extent.cols, 0, extent.multiplier, extent.shift});
  return {at.quotient, at.remainder};
}

CK_DEVICE int point_count(Extent extent) { return extent.rows * extent.cols; }

}  // namespace ck
