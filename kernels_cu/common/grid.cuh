// Points of a grid that is numbered row by row.
#pragma once
#include "common/types.cuh"

namespace ck {

struct Point {
  int row;
  int col;
};

// `multiplier` and `shift` divide by `cols` in three instructions. _blocks/grid.py works them out.
struct Grid {
  int rows;
  int cols;
  unsigned multiplier;
  int shift;
};

// Requires index >= 0. An index past the end gives a row past the end.
CK_DEVICE Point point_at(Grid grid, int index) {
  const int row = (__umulhi(index, grid.multiplier) + index) >> grid.shift;
  return {row, index - row * grid.cols};
}

CK_DEVICE int point_count(Grid grid) { return grid.rows * grid.cols; }

}  // namespace ck
