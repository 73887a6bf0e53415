// Gathered rows times one block of weights: x W in the forward pass, and dy W^T for dx.
#pragma once
#include "common/gemm/pipeline.cuh"
#include "common/gemm/sums.cuh"
#include "rank/table.cuh"

namespace ck {

// The lengths of a row of the source and of the result: (D, O) forward, and (O, D) for dx.
struct RowLengths {
  int depth;
  int cols;
};

template <class Tiling, int kWidth, bool kBackward> struct Operands {
  using T = typename Tiling::T;
  using Stage = Panels<Tiling, true, kBackward>;

  const T* source;
  const T* param;
  RowLengths lengths;

  // The terms from `k` on, for the result's columns from `col` on.
  template <class RowOf>
  CK_DEVICE void fill(Stage& stage, RowOf row_of, int block, int k, int col) const {
    const int depth = lengths.depth, cols = lengths.cols;
    const T* weights = param + int64(block) * depth * cols;
    stage.left.template fill<Tiling::kThreads, kWidth, true>(source, depth, k, row_of);
    if constexpr (kBackward) {
      stage.right.template fill<Tiling::kThreads, kWidth>(
          weights, depth, k, [=](int r) { return col + r < cols ? col + r : -1; });
    } else {
      stage.right.template fill<Tiling::kThreads, kWidth>(
          weights, cols, col, [=](int r) { return k + r < depth ? k + r : -1; });
    }
  }

  // Takes one block's stages from a pipeline, and adds their product to the rows that are wanted.
  template <class Pipeline, class IsWanted>
  CK_DEVICE void add_block(Sums<Tiling>& sums, Pipeline& pipeline, IsWanted is_wanted) const {
    const unsigned rows = sums.rows_where(is_wanted);
    const bool has_work = __any_sync(~0u, rows);
#pragma unroll 1
    for (int k = 0; k < lengths.depth; k += Tiling::kDepth) {
      const Stage& stage = pipeline.next();
      if (has_work) sums.add(stage, rows);
    }
  }
};

}  // namespace ck
