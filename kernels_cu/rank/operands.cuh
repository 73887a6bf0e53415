// Gathered rows times one block of weights: x W in the forward pass, and dy W^T for dx.
#pragma once
#include "common/gemm/sm80/accumulators.cuh"
#include "common/gemm/sm80/pipeline.cuh"
#include "rank/table.cuh"

namespace ck {

// The lengths of a row of the source and of the result: (D, O) forward, and (O, D) for dx.
struct RowLengths {
  int depth;
  int cols;
};

template <class Config, bool kBackward> struct Operands {
  using T = typename Config::T;
  using Stage = Sm80Stage<Config, true, kBackward>;

  const T* source;
  const T* param;
  RowLengths lengths;

  // The terms from `k` on, for the result's columns from `col` on.
  template <class RowOf>
  CK_DEVICE void fill(Stage& stage, RowOf row_of, int block, int k, int col) const {
    stage.a.template gather<Config::kThreads, !kBackward>({source, lengths.depth}, k, row_of);
    // A block of weights is D x O either way.
    const int rows = kBackward ? lengths.cols : lengths.depth, top = kBackward ? col : k;
    const int cols = kBackward ? lengths.depth : lengths.cols, left = kBackward ? k : col;
    const T* weights = param + (int64(block) * rows + top) * cols;
    stage.b.template gather<Config::kThreads>({weights, cols, unsigned(rows - top)}, left,
                                                [](int r) { return r; });
  }

  // Takes one block's stages from a pipeline, and adds their product to the rows that are wanted.
  template <class Pipeline, class IsWanted>
  CK_DEVICE void add_block(Accumulators<Config>& sums, Pipeline& pipeline,
                           IsWanted is_wanted) const {
    const unsigned rows = sums.row_mask(is_wanted);
    const bool has_work = __any_sync(~0u, rows);
#pragma unroll 1
    for (int k = 0; k < lengths.depth; k += Config::kK) {
      const Stage& stage = pipeline.next();
      if (has_work) sums.accumulate(stage, rows);
    }
  }
};

}  // namespace ck
