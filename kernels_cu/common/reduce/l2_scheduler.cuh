// The L2-resident two-pass scheduler. Each split of a group is visited twice in one launch: one
// block reduces it, and a later one applies the result while the data is still in the L2 cache.
//
// Blocks claim work from an atomic ticket counter, and wait only for lower tickets, whose blocks
// are already running. So the grid need not be co-resident.
#pragma once
#include "common/grid_sync.cuh"
#include "common/reduce/params.cuh"

namespace ck {

// Requires `counters(params)` zeroed counters. Its constructor uses the first word of shared
// memory.
class L2Scheduler {
 public:
  // The ticket counter and an arrival counter for each group, rounded up to whole cache lines.
  static CK_DEVICE int counters(const ReduceParams& params) {
    return (params.groups.value + 32) & -32;
  }

  CK_DEVICE L2Scheduler(const ReduceParams& params, int* counters) {
    const int ticket = draw_ticket(counters);
    __syncthreads();
    // The first `lookahead` tickets reduce, and as many last ones apply. Those between alternate.
    const int blocks = gridDim.x / 2, turn = ticket - params.lookahead;
    const bool is_at_end = turn >= 2 * (blocks - params.lookahead);
    is_reducing = turn < 0 || (!is_at_end && turn % 2 == 0);
    block = turn < 0    ? ticket
            : is_at_end ? ticket - blocks
                        : turn / 2 + is_reducing * params.lookahead;
    arrivals_ = counters + 1 + divide(block, params.splits).quotient;
  }

  // Releases the block's writes to the blocks that wait on its group.
  CK_DEVICE void arrive() const {
    __syncthreads();
    if (threadIdx.x == 0) red_add_release(arrivals_, 1);
  }

  // Waits until this block's group has had so many arrivals.
  CK_DEVICE void wait_for(int arrivals) const {
    if (threadIdx.x == 0) {
      while (ld_acquire(arrivals_) < arrivals) __nanosleep(64);
    }
    __syncthreads();
  }

  bool is_reducing;
  // The block's index within its pass.
  int block;

 private:
  int* arrivals_;
};

}  // namespace ck
