// Hopper's attention kernel for the half types. It is persistent and warp-specialized.
//
// Each consumer warpgroup has 64 rows. The last warpgroup is the producer, with a warp for each of
// the three pipelines.
#include "attention/passes.cuh"
#include "attention/sm90/collective.cuh"

namespace ck {

template <class Config, int kOperand, class Stage>
CK_DEVICE void produce_streamed(TmaPipeline<Stage, Config::kStages>& pipeline, const TensorMap& map,
                                const float* statistics, const AttentionParams& params) {
  using Pair = QueryPair<float>;
  constexpr int kPairs = Config::kIsTransposed && kOperand == kQk ? Config::kN / 2 : 0;
  PipelineState<Stage, Config::kStages> state(pipeline);
  for_each_work_tile<Config>(params, [&](const WorkTile<Config>& work) {
    work.for_each_step([&](Step step) {
      state.produce([&](Stage& stage, MBarrier& full) {
        if (threadIdx.x % 32 > 0) return;
        full.arrive_and_expect_tx(sizeof stage.tile + kPairs * sizeof(Pair));
        tma_load_tile(stage.tile, full, map, params.streamed[kOperand], work.batch, step.head,
                      step.first_col);
        if constexpr (kPairs > 0) {
          const Pair* pairs = query_pairs(reinterpret_cast<const Pair*>(statistics), params,
                                          work.batch, step.head, step.first_col);
          tma_load_bytes(stage.pairs, pairs, sizeof stage.pairs, &full);
        }
      });
    });
  });
}

template <class T, class Bias, class Out, class Config, class Features>
CK_KERNEL attention_sm90(const TensorMaps<1>& resident_qk, const TensorMaps<1>& resident_vo,
                         const TensorMaps<1>& streamed_qk, const TensorMaps<1>& streamed_vo,
                         const bool* mask, const Bias* bias, const uint64* seed,
                         const float* statistics, float* states, Out* result_qk, Out* result_vo,
                         const AttentionParams& params, const AttentionScalars<float>& scalars) {
  using Shared = Sm90AttentionShared<Config>;
  Shared& shared = *static_cast<Shared*>(aligned_shared_memory());
  shared.init();

  const int warp = uniform_warp_index(), producer = warp - 4 * Shared::kConsumers;
  if (producer >= 0) {
    warpgroup_reg_dealloc<Shared::kConsumers == 2 ? 24 : 32>();
    if (producer == kQk) {
      produce_streamed<Config, kQk>(shared.qk, *streamed_qk.maps, statistics, params);
    } else if (producer == kVo) {
      produce_streamed<Config, kVo>(shared.vo, *streamed_vo.maps, statistics, params);
    } else if (producer == 2) {
      ResidentState<Config> state(shared.resident);
      for_each_work_tile<Config>(params, [&](const WorkTile<Config>& work) {
        produce_resident(state, *resident_qk.maps, *resident_vo.maps, params, work);
      });
    }
    return;
  }
  warpgroup_reg_alloc<Shared::kConsumers == 2 ? 240 : 160>();
  const Modifiers<Config, Features, Bias> modifiers{mask, bias, seed, params, scalars};
  const auto pass = make_pass(modifiers, statistics, states, result_qk, result_vo);
  Sm90Collective<Config> collective(shared, warp / 4);
  for_each_work_tile<Config>(params,
                             [&](const WorkTile<Config>& work) { pass.run(collective, work); });
}

}  // namespace ck
