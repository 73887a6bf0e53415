// Any pass of a convolution, as the matrix product of product.cuh.
//
// A block makes one tile of one group's result, over one part of the depth. Where there are several
// parts, `out` takes partial sums for sum_parts.cu, with no bias and the Identity for `Function`.
// An element of the image is read once for each tap and each tile of columns, mostly from L2.
#include "common/activations.cuh"
#include "common/gemm/sm80/main_loop.cuh"
#include "conv/epilogue.cuh"
#include "conv/operands.cuh"

namespace ck {

// How the three matrices lie in memory. See operands.cuh and epilogue.cuh.
template <bool kLeft, bool kRight, bool kCached, bool kOut, int kOutPack> struct Layouts {
  static constexpr bool kLeftDepthLast = kLeft, kRightDepthLast = kRight, kThroughL1 = kCached;
  static constexpr bool kRowsFirst = kOut;
  static constexpr int kWidth = kOutPack;
};

template <class T, class Out, class Index, class Config, class L, class Function>
CK_KERNEL conv_implicit_gemm(const T* left, const T* right, const T* bias, Out* out,
                             const Product& product, Compute<T> first, Compute<T> second) {
  const auto col_tile = divide<int>(blockIdx.x, product.col_tiles);
  const auto group = divide(col_tile.quotient, product.groups);
  const auto which = divide(group.quotient, product.phase_count);
  const auto row_tile = divide(which.quotient, product.row_tiles);
  const Phase& phase = product.phases[which.remainder];
  const Pitches& pitches = product.pitches;
  const Index row = Index(row_tile.remainder) * Config::kM;
  const Index col = Index(col_tile.remainder) * Config::kN, part = row_tile.quotient;
  if (row >= Index(phase.rows.radix.count)) return;

  const LeftOperand<Config, Index, L::kLeftDepthLast, L::kThroughL1> left_operand(
      left + group.remainder * pitches.left_group, phase, row);
  const RightOperand<Config, Index, L::kRightDepthLast> right_operand(
      right + group.remainder * pitches.right_group, phase.depth, col, product.cols,
      pitches.right_col);
  const Index length = Index(phase.stages_in_part) * Config::kK;
  Index term = part * length;
  const Index stop = min(term + length, Index(phase.depth.radix.count));
  const int stages = (stop - term + Config::kK - 1) / Config::kK;

  using Stage = Sm80Stage<Config, L::kLeftDepthLast, L::kRightDepthLast>;
  auto& ring = *static_cast<Stage(*)[Config::kStages]>(dynamic_shared_memory());
  const auto sums = main_loop<Config>(ring, stages, [&](Stage& stage) {
    left_operand.fill(stage.a, term);
    right_operand.fill(stage.b, term);
    term += Config::kK;
  });
  __syncthreads();

  using Ending = Epilogue<Config, Index, L::kRowsFirst, L::kWidth>;
  Ending& epilogue = *static_cast<Ending*>(dynamic_shared_memory());
  if (bias) bias += group.remainder * product.cols;
  out += group.remainder * pitches.out_group + part * pitches.out_part;
  epilogue.take(sums, bias, product, phase.rows, {row, col});
  epilogue.write(out, Function{{first, second}}, product, phase.rows, {row, col});
}

}  // namespace ck
