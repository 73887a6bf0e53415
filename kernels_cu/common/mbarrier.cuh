// An mbarrier, which counts arrivals and the bytes of asynchronous copies. It needs sm_90.
#pragma once
#include "common/types.cuh"

namespace ck {

// In shared memory. A phase completes once all arrivals, and all the bytes they expect, are in.
class MBarrier {
 public:
  // The block must synchronize before anything else uses it.
  CK_DEVICE void init(int arrivals) { mbarrier_init(&state_, arrivals); }
  CK_DEVICE void arrive() { mbarrier_arrive(&state_); }
  CK_DEVICE void arrive_and_expect_tx(int bytes) { mbarrier_arrive_and_expect_tx(&state_, bytes); }
  // Waits for the phase of this parity to complete. On a new barrier, wait(1) returns at once.
  CK_DEVICE void wait(unsigned phase) { mbarrier_wait(&state_, phase); }
  // The same, where the bytes come from the cluster's other blocks.
  CK_DEVICE void wait_for_peers(unsigned phase) { mbarrier_wait_in_cluster(&state_, phase); }

 private:
  uint64 state_;
};

}  // namespace ck
