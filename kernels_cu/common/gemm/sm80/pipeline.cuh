// A multistage cp.async pipeline: a circular buffer of shared-memory stages, loaded ahead of use.
#pragma once
#include "common/types.cuh"

namespace ck {

// `load(stage)` starts the copies of the next k-tile, if any is left. Every thread must take the
// same number of stages, and the block must synchronize before it reuses their memory.
template <class Stage, int kStages, class Load> class CpAsyncPipeline {
 public:
  CK_DEVICE CpAsyncPipeline(Stage (&stages)[kStages], Load load) : stages_(stages), load_(load) {
#pragma unroll 1
    while (write_stage_ < kStages - 1) load_next();
  }

  // Waits for the next stage, which stays valid until the next call.
  CK_DEVICE const Stage& next() {
    cp_async_wait(kStages - 2);
    __syncthreads();
    load_next();
    return stages_[write_stage_];
  }

 private:
  CK_DEVICE void load_next() {
    load_(stages_[write_stage_]);
    cp_async_commit();
    write_stage_ = write_stage_ + 1 < kStages ? write_stage_ + 1 : 0;
  }

  Stage* stages_;
  Load load_;
  int write_stage_ = 0;
};

template <class Stage, int kStages, class Load>
CK_DEVICE CpAsyncPipeline<Stage, kStages, Load> start_pipeline(Stage (&stages)[kStages],
                                                               Load load) {
  return {stages, load};
}

}  // namespace ck
