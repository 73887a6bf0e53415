// Any pass of a convolution, as the matrix product of product.cuh.
//
// A block makes one tile of one group's result, over one part of the depth. Where there are several
// parts, `out` takes partial sums for sum_parts.cu, with no bias and the Identity for `Function`.
// An element of the image is read once for each tap and each tile of columns, mostly from L2.
#include "common/activations.cuh"
#include "common/gemm/main_loop.cuh"
#include "conv/epilogue.cuh"
#include "conv/operands.cuh"

namespace ck {

// How the three matrices lie in memory. See operands.cuh and epilogue.cuh.
template <bool kLeft, bool kRight, bool kCached, bool kOut, int kOutPack> struct Layouts {
  static constexpr bool kLeftDepthLast = kLeft, kRightDepthLast = kRight, kThroughL1 = kCached;
  static constexpr bool kRowsFirst = kOut;
  static constexpr int kWidth = kOutPack;
};

template <class T, class Out, class Index, class Tiling, class L, class Function>
CK_KERNEL conv_implicit_gemm(const T* left, const T* right, const T* bias, Out* out,
                             const Product& product, Compute<T> first, Compute<T> second) {
  const auto col_tile = divide<int>(blockIdx.x, product.col_tiles);
  const auto group = divide(col_tile.quotient, product.groups);
  const auto which = divide(group.quotient, product.phase_count);
  const auto row_tile = divide(which.quotient, product.row_tiles);
  const Phase& phase = product.phases[which.remainder];
  const Pitches& pitches = product.pitches;
  const Index row = Index(row_tile.remainder) * Tiling::kRows;
  const Index col = Index(col_tile.remainder) * Tiling::kCols, part = row_tile.quotient;
  if (row >= Index(phase.rows.radix.count)) return;

  const LeftOperand<Tiling, Index, L::kLeftDepthLast, L::kThroughL1> left_operand(
      left + group.remainder * pitches.left_group, phase, row);
  const RightOperand<Tiling, Index, L::kRightDepthLast> right_operand(
      right + group.remainder * pitches.right_group, phase.depth, col, product.cols,
      pitches.right_col);
  const Index length = Index(phase.stages_in_part) * Tiling::kDepth;
  Index term = part * length;
  const Index stop = min(term + length, Index(phase.depth.radix.count));
  const int stages = (stop - term + Tiling::kDepth - 1) / Tiling::kDepth;

  using Stage = Panels<Tiling, L::kLeftDepthLast, L::kRightDepthLast>;
  auto& ring = *static_cast<Stage(*)[Tiling::kStages]>(dynamic_shared_memory());
  const auto sums = multiply_stages<Tiling>(ring, stages, [&](Stage& stage) {
    left_operand.fill(stage.left, term);
    right_operand.fill(stage.right, term);
    term += Tiling::kDepth;
  });
  __syncthreads();

  using Ending = Epilogue<Tiling, Index, L::kRowsFirst, L::kWidth>;
  Ending& epilogue = *static_cast<Ending*>(dynamic_shared_memory());
  if (bias) bias += group.remainder * product.cols;
  out += group.remainder * pitches.out_group + part * pitches.out_part;
  epilogue.take(sums, bias, product, phase.rows, {row, col});
  epilogue.write(out, Function{{first, second}}, product, phase.rows, {row, col});
}

}  // namespace ck
