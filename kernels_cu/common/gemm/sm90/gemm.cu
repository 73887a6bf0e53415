// The persistent, warp-specialized GEMM, for dense matrices and for convolutions.
//
// The producer warpgroup runs ahead, so the next tile's stages arrive during the epilogue.
#include "common/activations.cuh"
#include "common/gemm/sm90/accumulators.cuh"
#include "common/gemm/sm90/epilogue.cuh"
#include "common/gemm/sm90/main_loop.cuh"
#include "common/gemm/sm90/producer.cuh"

namespace ck {

// TmaA and TmaB issue the loads.
template <class T, class Out, class Bias, class Index, class Config, class TmaA, class TmaB,
          bool kMMajorD, int kStoreWidth, class Function, class Fused>
CK_KERNEL gemm_sm90(const TensorMaps<4>& a, const TensorMaps<2>& b, Out* d, const Bias* bias,
                    const Out* residual, Out* slopes, const Sm90Params& params, float first,
                    float second) {
  using Op = EpilogueOp<Fused, Out, Bias, Function>;
  using Accumulators = WgmmaAccumulators<Config, TmaA::kKMajor, TmaB::kKMajor>;
  using Epilogue = Sm90Epilogue<Config, Accumulators, Op, Index, kMMajorD, kStoreWidth>;
  using Stage = Sm90Stage<Config>;
  using ProducerA = Producer<Config, TmaA, true>;
  using ProducerB = Producer<Config, TmaB, false>;
  struct Shared {
    TmaPipeline<Stage, Config::kStages> pipeline;
    Epilogue epilogues[Config::kConsumers];
  };
  Shared& shared = *static_cast<Shared*>(aligned_shared_memory());
  if (threadIdx.x == 32) prefetch_tensor_map(a.maps[0]);
  if (threadIdx.x == 64) prefetch_tensor_map(b.maps[0]);
  shared.pipeline.init(ProducerA::kBoxes + ProducerB::kBoxes, 4 * Config::kConsumers);

  const int warp = uniform_warp_index();
  if (warp < 4) {
    warpgroup_reg_dealloc<Config::kProducerRegisters>();
    warp < 2 ? ProducerA::run(shared.pipeline, a.maps, params, warp)
             : ProducerB::run(shared.pipeline, b.maps, params, warp - 2);
    return;
  }
  warpgroup_reg_alloc<Config::kConsumerRegisters>();
  const int consumer = warp / 4 - 1, first_m = consumer * Config::kMmasM * 64;
  const Op op(Fused{}, d, bias, residual, slopes, {{first, second}});
  auto& epilogue = shared.epilogues[consumer];
  PipelineState<Stage, Config::kStages> state(shared.pipeline);
  for_each_work_tile<Config>(params, [&](WorkTile work) {
    const Sm90Subproblem& problem = params.subproblems[work.subproblem];
    const int m = work.m + first_m;
    const OutputTile<Index> tile{m, work.n, int(problem.m_shape.size) - m, params.n_size - work.n,
                                 Index(params.d_n_stride)};
    const auto op_at_tile = [&] {
      return op.from(batch_offset(work.batch, params.d_batch) + work.slice * params.d_slice_stride +
                     work.n * params.d_n_stride);
    };
    const auto biases = epilogue.prepare(op_at_tile(), tile, problem.m_shape, problem.d_m_strides);
    Accumulators accumulators(first_m);
    consumer_main_loop(accumulators, state, work.k_tiles);
    epilogue.store(accumulators, op_at_tile(), tile, biases);
  });
}

}  // namespace ck
