// The thread map for slices made of contiguous runs. Adjacent lanes take adjacent packs of a slice.
#pragma once
#include "common/reduce/params.cuh"

namespace ck {

// kThreadsPerSlice is a power of two: up to a warp, or else the whole block. Without kManyRuns a
// slice is one run. With kRagged a run may start and end inside a pack: accesses stay aligned, and
// masks leave out the neighbouring slices' elements.
template <class IndexType, int kPackWidth, int kFragmentPacks, int kSliceThreads, bool kManyRuns,
          bool kIsRagged>
struct RowMap {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kFragmentPacks, kSlices = 1;
  static constexpr int kThreadsPerSlice = kSliceThreads;
  static constexpr int kThreads = kThreadsPerSlice > 32 ? kThreadsPerSlice : 128;
  static constexpr bool kRagged = kIsRagged;
  static constexpr int kPositionStep = kRagged ? -1 : 1, kSharers = kThreads / kThreadsPerSlice;

  const ReduceParams& params;
  int lane_in_slice, split;
  Index strip;
  bool is_active;

  // A cluster's blocks are consecutive. Otherwise neighbours in the grid are close in memory.
  CK_DEVICE RowMap(const ReduceParams& params, int block, bool is_split, bool is_cluster)
      : params(params) {
    const BlockWork work = work_of(params, block, is_split, is_cluster || !kManyRuns);
    lane_in_slice = threadIdx.x % kThreadsPerSlice;
    split = work.split;
    strip = Index(work.group) * (kThreads / kThreadsPerSlice) +
            (kThreadsPerSlice > 32 ? 0 : threadIdx.x / kThreadsPerSlice);
    is_active = kThreadsPerSlice > 32 || strip < Index(params.strips);
    if (!is_active) strip = 0;
  }

  CK_DEVICE Index slice(int) const { return strip; }
  CK_DEVICE int index_in_slice() const { return lane_in_slice; }
  CK_DEVICE int sharer() const { return threadIdx.x / kThreadsPerSlice; }

  // Runs are longer than packs, so the array's last pack is in the last slice.
  CK_DEVICE bool may_hold_last_pack() const { return strip == Index(params.strips) - 1; }

  CK_DEVICE PackAccess<Index> access(Index tile, int item) const {
    const Index run = params.run.value;
    const Index pack = (tile * kItems + item) * kThreadsPerSlice + lane_in_slice;
    const bool is_inside = is_active && pack < Index(params.length);
    const Division<Index> place =
        kManyRuns ? divide(pack, params.row_packs) : Division<Index>{0, pack};
    const Index start = strip * run + place.quotient * Index(params.pitch);
    const Index offset = (kRagged ? start & -kWidth : start) + place.remainder * kWidth;
    const int low = kRagged ? max(start - offset, Index(0)) : 0;
    const int high = kRagged ? min(start + run - offset, Index(kWidth)) : kWidth;
    return {offset, is_inside && high > 0 ? (1u << high) - (1u << low) : 0};
  }

  CK_DEVICE Index position(Index tile, int item, int i) const {
    const Index run = params.run.value;
    const Index pack = (tile * kItems + item) * kThreadsPerSlice + lane_in_slice;
    if (!kRagged) return pack * kWidth + i;
    const Index runs_before = kManyRuns ? divide(pack, params.row_packs).quotient : 0;
    const Index start = strip * run + runs_before * Index(params.pitch);
    return runs_before * run + (access(tile, item).offset - start) + i;
  }

  // Merges this thread's share of the slice's partial states.
  template <class State> CK_DEVICE State merge_partials(const State* partials, int) const {
    const int splits = params.splits.value;
    return merge_strided(kThreadsPerSlice, partials + int64(strip) * splits, lane_in_slice, splits);
  }

  // Warp, block and then cluster reduction, the last through distributed shared memory. `scratch`
  // holds a State for each warp of the cluster.
  template <bool kCluster, class State, class Publish>
  CK_DEVICE void all_reduce(State (&states)[1], State* scratch, Publish publish) const {
    constexpr int kWarpLanes = kThreadsPerSlice > 32 ? 32 : kThreadsPerSlice;
    states[0] = PartialStates<kWarpLanes, 1, State>{states[0]}.merged();
    if constexpr (kThreadsPerSlice > 32) {
      constexpr int kWarps = kThreadsPerSlice / 32;
      constexpr int kMaxWarps = kWarps * (kCluster ? kMaxClusterBlocks : 1);
      constexpr int kLanes = kMaxWarps < 32 ? kMaxWarps : 32;
      const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
      const int blocks = kCluster ? params.splits.value : 1;
      if constexpr (kCluster) {
        cluster_wait();
        if (lane < blocks) *map_shared_rank(scratch + split * kWarps + warp, lane) = states[0];
        cluster_sync();
      } else {
        if (lane == 0) scratch[warp] = states[0];
        __syncthreads();
      }
      using WarpStates = PartialStates<kLanes, kMaxWarps / kLanes, State>;
      states[0] = WarpStates::gather(scratch, lane % kLanes, kLanes, blocks * kWarps).merged();
    }
    if (is_active && lane_in_slice == 0) publish(strip, states[0]);
  }
};

}  // namespace ck
