// The order of work in the stage kInCache. Each part of a tile is visited twice in one launch: one
// block sums it, and a later one rewrites it while it is still in the L2 cache.
//
// Blocks draw their work by number, and wait only for lower numbers, which are already running.
// So the grid need not be resident all at once.
#pragma once
#include "common/grid_sync.cuh"
#include "common/reduce/slices.cuh"

namespace ck {

// Requires `counters(slices)` of them, which start as zero. It borrows a word of shared memory.
class Relay {
 public:
  // One for the tickets and one for each tile, in whole cache lines.
  static CK_DEVICE int counters(const Slices& slices) { return (slices.tiles.value + 32) & -32; }

  CK_DEVICE Relay(const Slices& slices, int* counters) {
    const int ticket = draw_ticket(counters);
    __syncthreads();
    // The first `lead` tickets sum, and as many last ones rewrite. Between, the two take turns.
    const int blocks = gridDim.x / 2, turn = ticket - slices.lead;
    const bool is_at_end = turn >= 2 * (blocks - slices.lead);
    is_summing = turn < 0 || (!is_at_end && turn % 2 == 0);
    block = turn < 0 ? ticket : is_at_end ? ticket - blocks : turn / 2 + is_summing * slices.lead;
    reports_ = counters + 1 + divide(block, slices.parts).quotient;
  }

  // Those that wait for this report then see what the block has written.
  CK_DEVICE void report() const {
    __syncthreads();
    if (threadIdx.x == 0) red_add_release(reports_, 1);
  }

  // On this block's tile.
  CK_DEVICE void wait_for(int reports) const {
    if (threadIdx.x == 0) {
      while (ld_acquire(reports_) < reports) __nanosleep(64);
    }
    __syncthreads();
  }

  bool is_summing;
  // Among those that do the same.
  int block;

 private:
  int* reports_;
};

}  // namespace ck
