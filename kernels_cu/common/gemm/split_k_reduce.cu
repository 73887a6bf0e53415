// The split-K reduction: out = function(bias + the sum of the workspace's slices). The order of the
// sum is fixed, so results repeat bit for bit.
//
// kLanes lanes share the slices of a pack. With kVectorStore, a pack of `out` is contiguous and
// aligned. With no slices, this fills `out` with function(bias).
#include "common/activations.cuh"
#include "common/gemm/pack_map.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Out, class Index, class Function, int kLanes, bool kVectorStore>
CK_KERNEL split_k_reduce(const Compute<T>* workspace, const T* bias, Out* out, const PackMap& map,
                         const LayoutStrides& bias_strides, int64 bias_col_stride, int64 slices,
                         int64 slice_size, Compute<T> first, Compute<T> second,
                         VirtualBlock vblock) {
  using Real = Compute<T>;
  constexpr int kWidth = 16 / sizeof(Real), kBatch = 4;
  const int lane = threadIdx.x % kLanes;
  const int64 index = global_thread(vblock) / kLanes;
  const LayoutCoord<5, Index> at(min(index, map.shape.size - 1), map.shape);
  const Index cols_left = Index(map.cols) - at.offset(map.col);
  const bool is_valid = index < map.shape.size && cols_left > 0;

  KahanSum<Real> totals[kWidth];
#pragma unroll 2
  for (int64 slice = lane; is_valid && slice < slices; slice += kBatch * kLanes) {
    RawPack<Real, kWidth> loaded[kBatch] = {};
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      const int64 next = slice + n * kLanes;
      if (next < slices) loaded[n].load(workspace + next * slice_size + at.offset(map.packed));
    }
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      const Real terms[] = {loaded[0][c], loaded[1][c], loaded[2][c], loaded[3][c]};
      totals[c].add(reduce(terms, IeeePlus{}));
    }
  }

  Pack<Out, kWidth> pack;
#pragma unroll
  for (int c = 0; c < kWidth; ++c) {
    const Real sum = reduce_lanes<kLanes>(totals[c].total, IeeePlus{});
    Real addend = 0;
    if (bias && c < cols_left) addend = widen(bias[at.offset(bias_strides) + c * bias_col_stride]);
    pack.values[c] = narrow<Out>(Function{{first, second}}.value(ieee_add(sum, addend)));
  }
  if (!is_valid || lane > 0) return;
  out += at.offset(map.strided);
  if constexpr (kVectorStore) {
    store_vector(out, pack);
  } else {
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      if (c < cols_left) out[c * map.col_stride] = pack.values[c];
    }
  }
}

}  // namespace ck
