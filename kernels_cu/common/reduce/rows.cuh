// Slices that are made of contiguous runs. A team's lanes take neighbouring packs of one slice.
#pragma once
#include "common/reduce/slices.cuh"

namespace ck {

// kTeam threads share a slice: a power of two, which past a warp is a whole block.
// Without kManyRuns a slice is one run. With kRagged a run may start and end inside a pack: packs
// stay aligned, and masks leave out the neighbours' elements.
template <class IndexType, int kPackWidth, int kBatchItems, int kMembers, bool kManyRuns,
          bool kIsRagged>
struct Rows {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kBatchItems, kSlices = 1;
  static constexpr int kTeam = kMembers, kThreads = kTeam > 32 ? kTeam : 128;
  static constexpr bool kRagged = kIsRagged;

  const Slices& slices;
  int member, part;
  Index line;
  bool is_real;

  // A cluster's blocks are consecutive. Otherwise neighbours in the grid are close in memory.
  CK_DEVICE Rows(const Slices& slices, int block, bool is_shared, bool is_cluster)
      : slices(slices) {
    const Post post = post_of(slices, block, is_shared, is_cluster || !kManyRuns);
    member = threadIdx.x % kTeam;
    part = post.part;
    line = Index(post.tile) * (kThreads / kTeam) + (kTeam > 32 ? 0 : threadIdx.x / kTeam);
    is_real = kTeam > 32 || line < Index(slices.lines);
    if (!is_real) line = 0;
  }

  CK_DEVICE Index slice(int) const { return line; }

  // Runs are longer than packs, so the array's last pack is in the last slice.
  CK_DEVICE bool may_hold_the_end() const { return line == Index(slices.lines) - 1; }

  CK_DEVICE Spot<Index> spot(Index chunk, int item) const {
    const Index run = slices.run.value, pack = (chunk * kItems + item) * kTeam + member;
    const bool is_inside = is_real && pack < Index(slices.length);
    const Division<Index> place =
        kManyRuns ? divide(pack, slices.row_packs) : Division<Index>{0, pack};
    const Index start = line * run + place.quotient * Index(slices.pitch);
    const Index offset = (kRagged ? start & -kWidth : start) + place.remainder * kWidth;
    const int low = kRagged ? max(start - offset, Index(0)) : 0;
    const int high = kRagged ? min(start + run - offset, Index(kWidth)) : kWidth;
    return {offset, is_inside && high > 0 ? (1u << high) - (1u << low) : 0};
  }

  // This thread's share of the line's partial sums.
  template <class Sum> CK_DEVICE Sum gather(const Sum* partials, int) const {
    const int parts = slices.parts.value;
    return merge_every(kTeam, partials + int64(line) * parts, member, parts);
  }

  // Leaves the total in every thread. `scratch` holds a Sum for each warp of the cluster.
  template <bool kCluster, class Sum, class Lead>
  CK_DEVICE void merge(Sum (&sums)[1], Sum* scratch, Lead lead) const {
    sums[0] = Parts<kTeam < 32 ? kTeam : 32, 1, Sum>{sums[0]}.merged();
    if constexpr (kTeam > 32) {
      constexpr int kWarps = kTeam / 32, kMost = kWarps * (kCluster ? kMostBlocks : 1);
      constexpr int kLanes = kMost < 32 ? kMost : 32;
      const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
      const int blocks = kCluster ? slices.parts.value : 1;
      if constexpr (kCluster) {
        cluster_wait();
        if (lane < blocks) *map_shared_rank(scratch + part * kWarps + warp, lane) = sums[0];
        cluster_sync();
      } else {
        if (lane == 0) scratch[warp] = sums[0];
        __syncthreads();
      }
      using Warps = Parts<kLanes, kMost / kLanes, Sum>;
      sums[0] = Warps::gather(scratch, lane % kLanes, kLanes, blocks * kWarps).merged();
    }
    if (is_real && member == 0) lead(line, sums[0]);
  }
};

}  // namespace ck
