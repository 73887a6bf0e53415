// The thread map for slices that run down the columns of a batch of matrices. A thread owns one
// pack of columns, with a State for each. A block is kLanes threads wide and kThreadRows high. With
// kHasRuns a slice is several adjacent columns, which only kCombine merges.
#pragma once
#include "common/reduce/params.cuh"

namespace ck {

template <class IndexType, int kPackWidth, int kFragmentPacks, int kLanes, int kThreadRows,
          bool kHasRuns>
struct ColumnMap {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kFragmentPacks, kSlices = kWidth;
  static constexpr int kThreads = kLanes * kThreadRows;
  static constexpr bool kRagged = false;
  static constexpr int kPositionStep = kHasRuns ? -1 : 0, kSharers = kLanes;

  const ReduceParams& params;
  int lane, thread_row, split;
  Index strip, top;
  bool is_active;

  // A cluster's blocks are consecutive. Otherwise neighbours in the grid are neighbours in memory.
  CK_DEVICE ColumnMap(const ReduceParams& params, int block, bool is_split, bool is_cluster)
      : params(params),
        lane(threadIdx.x % kLanes),
        thread_row(kThreadRows > 1 ? threadIdx.x / kLanes : 0) {
    const BlockWork work = work_of(params, block, is_split, is_cluster);
    split = work.split;
    strip = Index(work.group) * kLanes + lane;
    is_active = strip < Index(params.strips);
    if (!is_active) strip = 0;
    const Division<Index> matrix = divide(strip, params.row_packs);
    top = matrix.quotient * Index(params.length) * Index(params.pitch) + matrix.remainder * kWidth;
  }

  CK_DEVICE Index slice(int i) const {
    const Index column = strip * kWidth + i;
    return kHasRuns ? divide(column, params.run).quotient : column;
  }

  CK_DEVICE int index_in_slice() const { return thread_row; }
  CK_DEVICE int sharer() const { return lane; }

  CK_DEVICE Index row_index(Index tile, int item) const {
    return (tile * kItems + item) * kThreadRows + thread_row;
  }

  CK_DEVICE PackAccess<Index> access(Index tile, int item) const {
    const Index row = row_index(tile, item);
    const bool is_inside = is_active && row < Index(params.length);
    return {top + row * Index(params.pitch), is_inside ? (1u << kWidth) - 1 : 0};
  }

  CK_DEVICE Index position(Index tile, int item, int i) const {
    const Index row = row_index(tile, item);
    if (!kHasRuns) return row;
    return row * Index(params.run.value) + divide(strip * kWidth + i, params.run).remainder;
  }

  // Merges this thread's share of the partial states of its column i. Requires whole groups.
  template <class State> CK_DEVICE State merge_partials(const State* partials, int i) const {
    const int splits = params.splits.value;
    return merge_strided(kThreadRows, partials + (int64(strip) * kWidth + i) * splits, thread_row,
                         splits);
  }

  // Block and then cluster reduction, the latter through distributed shared memory. For each
  // column, `scratch` holds kThreadRows + 1 States, and one more for each block of a cluster.
  template <bool kCluster, class State, class Publish>
  CK_DEVICE void all_reduce(State (&states)[kWidth], State* scratch, Publish publish) const {
    if constexpr (kThreadRows > 1 || kCluster) {
      constexpr int kColumns = kLanes * kWidth;
      constexpr int kColumnLanes = kThreadRows < kWidth        ? 1
                                   : kThreadRows > 32 * kWidth ? 32
                                                               : kThreadRows / kWidth;
      // A column's extra entry receives its total, and is also padding against bank conflicts.
      const auto table = reinterpret_cast<State(*)[kThreadRows + 1]>(scratch);
      State* peer_states = scratch + kColumns * (kThreadRows + 1);
      const int sublane = threadIdx.x % kColumnLanes, blocks = params.splits.value;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) table[i * kLanes + lane][thread_row] = states[i];
      __syncthreads();
      if constexpr (kCluster) cluster_wait();
      for (int c = threadIdx.x / kColumnLanes; c < kColumns; c += kThreads / kColumnLanes) {
        using RowStates = PartialStates<kColumnLanes, kThreadRows / kColumnLanes, State>;
        const State state =
            RowStates::gather(table[c], sublane, kColumnLanes, kThreadRows).merged();
        if constexpr (kCluster) {
          for (int rank = sublane; rank < blocks; rank += kColumnLanes) {
            *map_shared_rank(peer_states + c * blocks + split, rank) = state;
          }
        } else if (sublane == 0) {
          table[c][kThreadRows] = state;
        }
      }
      if constexpr (kCluster) {
        cluster_sync();
        for (int c = threadIdx.x / kColumnLanes; c < kColumns; c += kThreads / kColumnLanes) {
          constexpr int kBlocksPerLane = (kMaxClusterBlocks + kColumnLanes - 1) / kColumnLanes;
          using BlockStates = PartialStates<kColumnLanes, kBlocksPerLane, State>;
          const State state =
              BlockStates::gather(peer_states + c * blocks, sublane, kColumnLanes, blocks).merged();
          if (sublane == 0) table[c][kThreadRows] = state;
        }
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) states[i] = table[i * kLanes + lane][kThreadRows];
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (is_active && thread_row == i % kThreadRows) publish(strip * kWidth + i, states[i]);
    }
  }
};

}  // namespace ck
