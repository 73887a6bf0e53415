// The split-K reduction: the epilogue of the sum of the workspace's slices. The order of the
// sum is fixed, so results repeat bit for bit.
//
// kLanes lanes, or a whole block of so many threads, share the slices of a pack. With kVectorStore,
// a pack of `out` is contiguous and aligned. With no slices, every sum is 0. The workspace may also
// be a matrix of a half type, whose rows are then the slices.
#include "common/activations.cuh"
#include "common/gemm/epilogue_op.cuh"
#include "common/gemm/pack_map.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Term, class Out, class Bias, class Index, class Function, class Fused,
          int kLanes, bool kVectorStore>
CK_KERNEL split_k_reduce(const Term* workspace, Out* out, const Bias* bias,
                         const Out* residual, Out* slopes, const PackMap& map,
                         const LayoutStrides& bias_strides, int64 bias_col_stride, int64 slices,
                         int64 slice_size, Compute<T> first, Compute<T> second,
                         VirtualBlock vblock) {
  using Real = Compute<T>;
  constexpr int kWidth = 16 / sizeof(Real), kBatch = 4, kWarpLanes = kLanes < 32 ? kLanes : 32;
  const int lane = threadIdx.x % kLanes;
  const int64 index = global_thread(vblock) / kLanes;
  const LayoutCoord<5, Index> at(min(index, map.shape.size - 1), map.shape);
  const Index cols_left = Index(map.cols) - at.offset(map.col);
  const bool is_valid = index < map.shape.size && cols_left > 0;

  // The addends are loaded first, so that their latency overlaps that of the slices.
  constexpr int kStoreWidth = kVectorStore ? kWidth : 1;
  const auto op = EpilogueOp(Fused{}, out, bias, residual, slopes, Function{{first, second}})
                      .from(at.offset(map.strided));
  RawPack<Bias, 1> biases[kWidth] = {};
  RawPack<Out, kStoreWidth> residuals[kWidth / kStoreWidth] = {};
#pragma unroll
  for (int c = 0; c < kWidth; ++c) {
    if (c >= cols_left) break;
    if (bias) biases[c].load(bias + at.offset(bias_strides) + c * bias_col_stride);
    if (c % kStoreWidth > 0) continue;
    residuals[c / kStoreWidth] = op.template load_residual<kStoreWidth>(c * map.col_stride);
  }

  KahanSum<Real> totals[kWidth];
#pragma unroll 2
  for (int64 slice = lane; is_valid && slice < slices; slice += kBatch * kLanes) {
    RawPack<Term, kWidth> loaded[kBatch] = {};
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      const int64 next = slice + n * kLanes;
      if (next < slices) loaded[n].load(workspace + next * slice_size + at.offset(map.packed));
    }
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      Real terms[kBatch];
#pragma unroll
      for (int n = 0; n < kBatch; ++n) terms[n] = widen(loaded[n][c]);
      totals[c].add(reduce(terms, IeeePlus{}));
    }
  }

  Real sums[kWidth];
#pragma unroll
  for (int c = 0; c < kWidth; ++c) sums[c] = reduce_lanes<kWarpLanes>(totals[c].total, IeeePlus{});
  if constexpr (kLanes > 32) {
    auto& warp_sums = *static_cast<Real(*)[kWidth][kLanes / 32]>(dynamic_shared_memory());
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      if (lane % 32 == 0) warp_sums[c][lane / 32] = sums[c];
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < kWidth; ++c) sums[c] = reduce(warp_sums[c], IeeePlus{});
  }
  if (!is_valid || lane > 0) return;
#pragma unroll
  for (int c = 0; c < kWidth; ++c) sums[c] = ieee_add(sums[c], widen(biases[c][0]));
#pragma unroll
  for (int c = 0; c < kWidth; c += kStoreWidth) {
    if (c < cols_left) op.store(c * map.col_stride, sums + c, residuals[c / kStoreWidth]);
  }
}

}  // namespace ck
