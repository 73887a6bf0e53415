// Slices that are made of short runs, and stay on chip. One such run would waste the ends of its
// sectors, so a block takes a band of neighbouring slices that fills whole ones.
// A thread keeps to one pack of the band's columns. Requires runs at least as long as a pack.
#pragma once
#include "common/reduce/slices.cuh"

namespace ck {

// A pack may lie in two slices, and so has a sum for each kGrain elements, which divide a run.
template <class IndexType, int kPackWidth, int kBatchItems, int kBlock, int kGrain>
struct Bands {
  using Index = IndexType;
  static constexpr int kWidth = kPackWidth, kItems = kBatchItems, kThreads = kBlock;
  static constexpr int kSlices = kWidth / kGrain;
  static constexpr bool kRagged = false;

  const Slices& slices;
  int lane, level, depth, tile, part;
  Index first_column;
  bool is_real;

  CK_DEVICE Bands(const Slices& slices, int block, bool is_shared, bool) : slices(slices) {
    const Post post = post_of(slices, block, is_shared, true);
    const Division<int> thread = divide(int(threadIdx.x), slices.row_packs);
    lane = thread.remainder;
    level = thread.quotient;
    depth = divide(int(kThreads), slices.row_packs).quotient;
    tile = post.tile;
    part = post.part;
    first_column = (tile * Index(slices.row_packs.value) + lane) * kWidth;
    is_real = level < depth && first_column < Index(slices.pitch);
  }

  CK_DEVICE Index slice(int i) const {
    return is_real ? divide(first_column + i * kGrain, slices.run).quotient : 0;
  }

  CK_DEVICE Spot<Index> spot(Index chunk, int item) const {
    const Index row = (chunk * kItems + item) * depth + level;
    const bool is_inside = is_real && row < Index(slices.length);
    return {first_column + row * Index(slices.pitch), is_inside ? (1u << kWidth) - 1 : 0};
  }

  // Counted from the band's start.
  CK_DEVICE int slice_at(int column) const { return divide(column, slices.run).quotient; }

  template <class Sum> CK_DEVICE Sum share_of(const Sum (&sums)[kSlices], int slice) const {
    Parts<1, kSlices, Sum> parts;
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      if (slice_at(lane * kWidth + i * kGrain) == slice) parts.own[i] = sums[i];
    }
    return parts.merged();
  }

  // Leaves the totals in every thread. `scratch` holds `depth` Sums for each lane and each slice of
  // the band, and then for each slice a Sum, and one more for each block.
  template <bool kCluster, class Sum, class Lead>
  CK_DEVICE void merge(Sum (&sums)[kSlices], Sum* scratch, Lead lead) const {
    const int lanes = slices.row_packs.value, run = slices.run.value, blocks = slices.parts.value;
    const int count = slice_at(lanes * kWidth);
    Sum* totals = scratch + (lanes + count) * depth;
    Sum* inbox = totals + count;
    // At `lane + slice`, each slice's shares lie side by side.
    const int head = slice_at(lane * kWidth), tail = slice_at(lane * kWidth + kWidth - kGrain);
    if (level < depth) {
      scratch[(lane + head) * depth + level] = share_of(sums, head);
      if (tail != head) scratch[(lane + tail) * depth + level] = share_of(sums, tail);
    }
    __syncthreads();
    if constexpr (kCluster) cluster_wait();
    const int helper = threadIdx.x % 32;
    for (int s = threadIdx.x / 32; s < count; s += kThreads / 32) {
      const int start = s * run / kWidth + s, stop = ((s + 1) * run - 1) / kWidth + s + 1;
      const Sum some = merge_every(32, scratch, start * depth + helper, stop * depth);
      const Sum sum = Parts<32, 1, Sum>{some}.merged();
      if constexpr (kCluster) {
        if (helper < blocks) *map_shared_rank(inbox + s * blocks + part, helper) = sum;
      } else if (helper == 0) {
        totals[s] = sum;
      }
    }
    if constexpr (kCluster) {
      cluster_sync();
      for (int s = threadIdx.x; s < count; s += kThreads) {
        totals[s] = Parts<1, kMostBlocks, Sum>::gather(inbox + s * blocks, 0, 1, blocks).merged();
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) sums[i] = totals[slice_at(lane * kWidth + i * kGrain)];
    const int led = kThreads - 1 - threadIdx.x;
    const Index slice = Index(tile) * count + led;
    if (led < count && slice * run < Index(slices.pitch)) lead(slice, totals[led]);
  }
};

}  // namespace ck
