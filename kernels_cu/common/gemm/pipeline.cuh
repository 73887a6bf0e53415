// A ring of stages in shared memory, which are filled ahead of their use.
#pragma once
#include "common/types.cuh"

namespace ck {

// `fill(stage)` starts the copies for the next stage, if any is left. Every thread must take the
// same number of stages, and the block must meet at a barrier before it uses the ring again.
template <class Stage, int kStages, class Fill> class Pipeline {
 public:
  CK_DEVICE Pipeline(Stage (&ring)[kStages], Fill fill) : ring_(ring), fill_(fill) {
#pragma unroll 1
    while (free_ < kStages - 1) start_one();
  }

  // Waits for the next stage. It stays as it is until the next call.
  CK_DEVICE const Stage& next() {
    cp_async_wait(kStages - 2);
    __syncthreads();
    start_one();
    return ring_[free_];
  }

 private:
  CK_DEVICE void start_one() {
    fill_(ring_[free_]);
    cp_async_commit();
    free_ = free_ + 1 < kStages ? free_ + 1 : 0;
  }

  Stage* ring_;
  Fill fill_;
  int free_ = 0;
};

template <class Stage, int kStages, class Fill>
CK_DEVICE Pipeline<Stage, kStages, Fill> start_pipeline(Stage (&ring)[kStages], Fill fill) {
  return {ring, fill};
}

}  // namespace ck
