// A consumer warpgroup's main loop.
#pragma once
#include "common/gemm/sm90/pipeline.cuh"

namespace ck {

// Accumulates the pipeline's next `k_tiles` stages, and releases each to the producer.
template <class Accumulators, class Stage, int kStages>
CK_DEVICE void consumer_main_loop(Accumulators& accumulators, PipelineState<Stage, kStages>& state,
                                  int k_tiles) {
#pragma unroll 1
  for (int i = 0; i < k_tiles; ++i) {
    state.acquire();
    accumulators.accumulate(state.stage());
    state.release();
  }
}

}  // namespace ck
