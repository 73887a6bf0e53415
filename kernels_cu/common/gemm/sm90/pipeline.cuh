// The producer-consumer pipeline: a circular buffer of stages, each with a full and an empty
// mbarrier.
#pragma once
#include "common/gemm/sm90/ptx.cuh"
#include "common/mbarrier.cuh"

namespace ck {

// It lives in shared memory, aligned to 1024 bytes.
template <class Stage, int kStages> struct TmaPipeline {
  Stage stages[kStages];
  MBarrier full_barriers[kStages], empty_barriers[kStages];

  // The whole block calls this. A stage is full after `loads` TMA loads, and empty after so many
  // `releases`: usually one for each consumer warp.
  CK_DEVICE void init(int loads, int releases) {
    if (threadIdx.x < kStages) {
      full_barriers[threadIdx.x].init(loads);
      empty_barriers[threadIdx.x].init(releases);
    }
    __syncthreads();
  }
};

// A warp's stage and phase. Each warp that takes part must go through every stage.
template <class Stage, int kStages> class PipelineState {
 public:
  CK_DEVICE explicit PipelineState(TmaPipeline<Stage, kStages>& pipeline) : pipeline_(pipeline) {}

  // `load(stage, full_barrier)` calls arrive_and_expect_tx for each load that it starts.
  template <class Load> CK_DEVICE void produce(Load load) {
    pipeline_.empty_barriers[stage_].wait(phase_ ^ 1);
    load(pipeline_.stages[stage_], pipeline_.full_barriers[stage_]);
    // An idle lane that fell two phases behind would wait for ever.
    __syncwarp();
    advance();
  }

  // A consumer may use `stage()` between these two.
  CK_DEVICE void acquire() { pipeline_.full_barriers[stage_].wait(phase_); }

  template <int kLanes = 1> CK_DEVICE void release() {
    if (threadIdx.x % 32 < kLanes) pipeline_.empty_barriers[stage_].arrive();
    advance();
  }

  CK_DEVICE Stage& stage() const { return pipeline_.stages[stage_]; }

 private:
  CK_DEVICE void advance() {
    if (++stage_ == kStages) stage_ = 0, phase_ ^= 1;
  }

  TmaPipeline<Stage, kStages>& pipeline_;
  unsigned stage_ = 0, phase_ = 0;
};

}  // namespace ck
