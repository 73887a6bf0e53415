// Maps threads to 16-byte packs of a batch of matrices, in two arrays: one of any strides, and a
// packed one, which is row-major with rows padded to whole packs.
// _blocks/gemm/matrices.py orders the threads so that accesses to both are coalesced.
#pragma once
#include "common/layout.cuh"

namespace ck {

// `col` gives a pack's first column. It may lie past `cols`, where the threads are rounded up.
struct PackMap {
  LayoutShape shape;
  LayoutStrides strided;
  LayoutStrides packed;
  LayoutStrides col;
  int64 cols;
  int64 col_stride;
};

}  // namespace ck
