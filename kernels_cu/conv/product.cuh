// A pass of a convolution as a matrix product whose left operand is never written out.
//
//   pass      rows            depth           columns
//   y or dx   pixels          taps, channels  the result's channels
//   dw        taps, channels  pixels          the channels of dy
//
// Every address is linear in the digits of the three, so the passes differ only in these numbers,
// which _ops/conv/cuda/product.py works out. Offsets count elements.
#pragma once
#include "common/radix.cuh"

namespace ck {

// The rows or the depth. `other` is the offset in the result for a row, and in the right operand
// for a term. The `cell` of a row plus that of a term says where their element lies: see Bounds.
struct Side {
  Radix radix;
  Linear left;
  Linear cell;
  Linear other;
};

// A cell's coordinates are fields of one word, each raised by the top bit of its field, the guard.
// It is a real cell, and no padding, if every guard is set, and clear once `sizes` are subtracted.
struct Bounds {
  uint64 guards;
  uint64 sizes;
};

// A dx with strides is one product for each set of cells that the same taps reach.
struct Phase {
  Side rows;
  Side depth;
  Bounds bounds;
  int64 stages_in_part;
};

// From one column, group or part of the depth to the next.
struct Pitches {
  int64 right_col;
  int64 out_col;
  int64 left_group;
  int64 right_group;
  int64 out_group;
  int64 out_part;
};

// Blocks go through the tiles of a row first, and then through the next three counts in turn.
struct Product {
  Phase phases[4];
  Pitches pitches;
  int64 cols;
  Divisor col_tiles;
  Divisor groups;
  Divisor phase_count;
  Divisor row_tiles;
};

}  // namespace ck
