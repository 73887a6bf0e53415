// The body of a persistent, warp-specialized GEMM: D = function(A x B + bias).
//
// The producer warpgroup runs ahead, so the next tile's stages arrive during the epilogue.
#pragma once
#include "common/gemm/sm90/accumulators.cuh"
#include "common/gemm/sm90/epilogue.cuh"
#include "common/gemm/sm90/main_loop.cuh"
#include "common/gemm/sm90/producer.cuh"

namespace ck {

// TmaA and TmaB issue the loads. `bias` may be null, or else has an element for each of N.
template <class Config, class TmaA, class TmaB, class Index, bool kMMajorD, int kStoreWidth,
          class Out, class Function>
CK_DEVICE void sm90_gemm(const TensorMap* a, const TensorMap* b, const typename Config::T* bias,
                         Out* d, const Sm90Params& params, Function function) {
  using Stage = Sm90Stage<Config>;
  using ProducerA = Producer<Config, TmaA, true>;
  using ProducerB = Producer<Config, TmaB, false>;
  struct Shared {
    TmaPipeline<Stage, Config::kStages> pipeline;
    Sm90Epilogue<Config, Out, Index, kMMajorD, kStoreWidth> epilogues[Config::kConsumers];
  };
  Shared& shared = *static_cast<Shared*>(aligned_shared_memory());
  if (threadIdx.x == 32) prefetch_tensor_map(a[0]);
  if (threadIdx.x == 64) prefetch_tensor_map(b[0]);
  shared.pipeline.init(ProducerA::kBoxes + ProducerB::kBoxes, 4 * Config::kConsumers);

  const int warp = uniform_warp_index();
  if (warp < 4) {
    warpgroup_reg_dealloc<Config::kProducerRegisters>();
    warp < 2 ? ProducerA::run(shared.pipeline, a, params, warp)
             : ProducerB::run(shared.pipeline, b, params, warp - 2);
    return;
  }
  warpgroup_reg_alloc<Config::kConsumerRegisters>();
  const int consumer = warp / 4 - 1, first_m = consumer * Config::kMmasM * 64;
  PipelineState<Stage, Config::kStages> state(shared.pipeline);
  for_each_work_tile<Config>(params, [&](WorkTile work) {
    const Sm90Subproblem& problem = params.subproblems[work.subproblem];
    shared.epilogues[consumer].locate(problem.m_shape, problem.d_m_strides, work.m + first_m);
    WgmmaAccumulators<Config, TmaA::kKMajor, TmaB::kKMajor> accumulators(first_m);
    consumer_main_loop(accumulators, state, work.k_tiles);
    if (bias) {
      const int last = params.n_size - 1;
      accumulators.add_bias([&](int n) { return widen(bias[min(work.n + n, last)]); });
    }
    const Index n_stride = params.d_n_stride;
    const OutputTile<Out, Index> tile{d + work.slice * params.d_slice_stride + work.n * n_stride,
                                      n_stride, int(problem.m_shape.size) - work.m - first_m,
                                      params.n_size - work.n};
    shared.epilogues[consumer].store(accumulators, function, tile);
  });
}

}  // namespace ck
