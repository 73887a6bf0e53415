// Slices that run down the columns of a batch of matrices. A thread keeps to one pack of columns,
// with a sum for each. A block is kLanes such packs wide and kDepth rows deep.
// Where a slice has several columns side by side, only the finishing stage brings them together.
#pragma once
#include "common/reduce/slices.cuh"

namespace ck {

template <class IndexType, int kPackWidth, int kBatchItems, int kLanes, int kDepth, bool kHasRuns>
struct Columns {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kBatchItems, kSlices = kWidth;
  static constexpr int kThreads = kLanes * kDepth;
  static constexpr bool kRagged = false;

  const Slices& slices;
  int lane, level, part;
  Index line, top;
  bool is_real;

  // A cluster's blocks are consecutive. Otherwise neighbours in the grid are neighbours in memory.
  CK_DEVICE Columns(const Slices& slices, int block, bool is_shared, bool is_cluster)
      : slices(slices), lane(threadIdx.x % kLanes), level(kDepth > 1 ? threadIdx.x / kLanes : 0) {
    const Post post = post_of(slices, block, is_shared, is_cluster);
    part = post.part;
    line = Index(post.tile) * kLanes + lane;
    is_real = line < Index(slices.lines);
    if (!is_real) line = 0;
    const Division<Index> matrix = divide(line, slices.row_packs);
    top = matrix.quotient * Index(slices.length) * Index(slices.pitch) + matrix.remainder * kWidth;
  }

  CK_DEVICE Index slice(int i) const {
    const Index column = line * kWidth + i;
    return kHasRuns ? divide(column, slices.run).quotient : column;
  }

  CK_DEVICE Spot<Index> spot(Index chunk, int item) const {
    const Index row = (chunk * kItems + item) * kDepth + level;
    const bool is_inside = is_real && row < Index(slices.length);
    return {top + row * Index(slices.pitch), is_inside ? (1u << kWidth) - 1 : 0};
  }

  // This thread's share of the partial sums of its column i. Requires whole tiles.
  template <class Sum> CK_DEVICE Sum gather(const Sum* partials, int i) const {
    const int parts = slices.parts.value;
    return merge_every(kDepth, partials + (int64(line) * kWidth + i) * parts, level, parts);
  }

  // Leaves the totals in every thread. For each of the block's columns, `scratch` holds
  // kDepth + 1 Sums, and one more for each block of a cluster.
  template <bool kCluster, class Sum, class Lead>
  CK_DEVICE void merge(Sum (&sums)[kWidth], Sum* scratch, Lead lead) const {
    if constexpr (kDepth > 1 || kCluster) {
      constexpr int kColumns = kLanes * kWidth;
      constexpr int kHelpers = kDepth < kWidth ? 1 : kDepth > 32 * kWidth ? 32 : kDepth / kWidth;
      // A column's last entry takes its total, and spreads the columns over the banks.
      const auto table = reinterpret_cast<Sum(*)[kDepth + 1]>(scratch);
      Sum* inbox = scratch + kColumns * (kDepth + 1);
      const int helper = threadIdx.x % kHelpers, blocks = slices.parts.value;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) table[i * kLanes + lane][level] = sums[i];
      __syncthreads();
      if constexpr (kCluster) cluster_wait();
      for (int c = threadIdx.x / kHelpers; c < kColumns; c += kThreads / kHelpers) {
        using Levels = Parts<kHelpers, kDepth / kHelpers, Sum>;
        const Sum sum = Levels::gather(table[c], helper, kHelpers, kDepth).merged();
        if constexpr (kCluster) {
          for (int rank = helper; rank < blocks; rank += kHelpers) {
            *map_shared_rank(inbox + c * blocks + part, rank) = sum;
          }
        } else if (helper == 0) {
          table[c][kDepth] = sum;
        }
      }
      if constexpr (kCluster) {
        cluster_sync();
        for (int c = threadIdx.x / kHelpers; c < kColumns; c += kThreads / kHelpers) {
          using Blocks = Parts<kHelpers, (kMostBlocks + kHelpers - 1) / kHelpers, Sum>;
          const Sum sum = Blocks::gather(inbox + c * blocks, helper, kHelpers, blocks).merged();
          if (helper == 0) table[c][kDepth] = sum;
        }
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] = table[i * kLanes + lane][kDepth];
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (is_real && level == i % kDepth) lead(line * kWidth + i, sums[i]);
    }
  }
};

}  // namespace ck
