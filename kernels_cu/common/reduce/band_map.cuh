// The thread map for slices that are made of short runs and fit on chip. Loading one such run would
// waste the ends of its sectors, so a block takes a band of adjacent slices that fills whole ones.
// A thread owns one pack of the band's columns. Requires runs at least as long as a pack.
#pragma once
#include "common/reduce/params.cuh"

namespace ck {

// A pack may straddle two slices, so it has a State for each kGrain elements, which divide a run.
template <class IndexType, int kPackWidth, int kFragmentPacks, int kBlock, int kGrain>
struct BandMap {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kFragmentPacks, kThreads = kBlock;
  static constexpr int kSlices = kWidth / kGrain;
  static constexpr bool kRagged = false;
  static constexpr int kPositionStep = -1;

  const ReduceParams& params;
  int lane, thread_row, thread_rows, group, split;
  Index first_column;
  bool is_active;

  CK_DEVICE BandMap(const ReduceParams& params, int block, bool is_split, bool) : params(params) {
    const BlockWork work = work_of(params, block, is_split, true);
    const Division<int> thread = divide(int(threadIdx.x), params.row_packs);
    lane = thread.remainder;
    thread_row = thread.quotient;
    thread_rows = divide(int(kThreads), params.row_packs).quotient;
    group = work.group;
    split = work.split;
    first_column = (group * Index(params.row_packs.value) + lane) * kWidth;
    is_active = thread_row < thread_rows && first_column < Index(params.pitch);
  }

  CK_DEVICE Index slice(int i) const {
    return is_active ? divide(first_column + i * kGrain, params.run).quotient : 0;
  }

  CK_DEVICE Index row_index(Index tile, int item) const {
    return (tile * kItems + item) * thread_rows + thread_row;
  }

  CK_DEVICE PackAccess<Index> access(Index tile, int item) const {
    const Index row = row_index(tile, item);
    const bool is_inside = is_active && row < Index(params.length);
    return {first_column + row * Index(params.pitch), is_inside ? (1u << kWidth) - 1 : 0};
  }

  CK_DEVICE Index position(Index tile, int item, int i) const {
    const Index in_run = divide(first_column + i, params.run).remainder;
    return row_index(tile, item) * Index(params.run.value) + in_run;
  }

  // Both the column and the slice are relative to the band's start.
  CK_DEVICE int slice_at(int column) const { return divide(column, params.run).quotient; }

  template <class State> CK_DEVICE State state_of(const State (&states)[kSlices], int slice) const {
    PartialStates<1, kSlices, State> partials;
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      if (slice_at(lane * kWidth + i * kGrain) == slice) partials.own[i] = states[i];
    }
    return partials.merged();
  }

  // Block and then cluster reduction, the latter through distributed shared memory. `scratch` holds
  // `thread_rows` States for each lane and for each slice of the band. After those it holds, for
  // each slice, its total and a State for each block.
  template <bool kCluster, class State, class Publish>
  CK_DEVICE void all_reduce(State (&states)[kSlices], State* scratch, Publish publish) const {
    const int lanes = params.row_packs.value, run = params.run.value, blocks = params.splits.value;
    const int count = slice_at(lanes * kWidth);
    State* totals = scratch + (lanes + count) * thread_rows;
    State* peer_states = totals + count;
    // Indexing by `lane + slice` makes each slice's partial states contiguous.
    const int head = slice_at(lane * kWidth), tail = slice_at(lane * kWidth + kWidth - kGrain);
    if (thread_row < thread_rows) {
      scratch[(lane + head) * thread_rows + thread_row] = state_of(states, head);
      if (tail != head) scratch[(lane + tail) * thread_rows + thread_row] = state_of(states, tail);
    }
    __syncthreads();
    if constexpr (kCluster) cluster_wait();
    const int sublane = threadIdx.x % 32;
    for (int s = threadIdx.x / 32; s < count; s += kThreads / 32) {
      const int start = s * run / kWidth + s, stop = ((s + 1) * run - 1) / kWidth + s + 1;
      const State own =
          merge_strided(32, scratch, start * thread_rows + sublane, stop * thread_rows);
      const State state = PartialStates<32, 1, State>{own}.merged();
      if constexpr (kCluster) {
        if (sublane < blocks) *map_shared_rank(peer_states + s * blocks + split, sublane) = state;
      } else if (sublane == 0) {
        totals[s] = state;
      }
    }
    if constexpr (kCluster) {
      cluster_sync();
      for (int s = threadIdx.x; s < count; s += kThreads) {
        using BlockStates = PartialStates<1, kMaxClusterBlocks, State>;
        totals[s] = BlockStates::gather(peer_states + s * blocks, 0, 1, blocks).merged();
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) states[i] = totals[slice_at(lane * kWidth + i * kGrain)];
    const int own_slice = kThreads - 1 - threadIdx.x;
    const Index slice = Index(group) * count + own_slice;
    if (own_slice < count && slice * run < Index(params.pitch)) publish(slice, totals[own_slice]);
  }
};

}  // namespace ck
