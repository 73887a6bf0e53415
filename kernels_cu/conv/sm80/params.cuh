// A convolution as an implicit GEMM: A is the im2col matrix of the input, and is never written out.
//
//   pass             M               K               N
//   fprop or dgrad   pixels          taps, channels  the output's channels
//   wgrad            taps, channels  pixels          the channels of dy
//
// Every address is linear in the coordinates of M, N and K, so the passes differ only in these
// layouts, which _ops/conv/cuda/im2col.py works out. Strides count elements.
#pragma once
#include "common/layout.cuh"

namespace ck {

// M or K. `other` gives the offset in D for M, and in B for K. The `position` of an m plus that of
// a k is where their element lies in the padded input: see PaddingMask.
struct Im2colMode {
  LayoutShape shape;
  LayoutStrides a;
  LayoutStrides position;
  LayoutStrides other;
};

// Tests all axes for padding at once. A position has a bit field for each coordinate, biased by the
// field's top bit, the guard. It is inside the image if every guard is set, and every guard is
// clear once `sizes` is subtracted.
struct PaddingMask {
  uint64 guards;
  uint64 sizes;
};

// A strided dgrad has one for each sub-convolution, and any other pass only one.
struct Im2colSubproblem {
  Im2colMode m;
  Im2colMode k;
  PaddingMask padding;
  int64 k_tiles_per_slice;
};

// Of A, B and D: along N, between groups, and between split-K slices.
struct Im2colStrides {
  int64 b_n;
  int64 d_n;
  int64 a_group;
  int64 b_group;
  int64 d_group;
  int64 d_slice;
};

// A block's index has the four divisors as its modes, from the fastest on, and then the slice.
struct Im2colParams {
  Im2colSubproblem subproblems[4];
  Im2colStrides strides;
  int64 n_size;
  Divisor n_tiles;
  Divisor groups;
  Divisor subproblem_count;
  Divisor m_tiles;
};

}  // namespace ck
