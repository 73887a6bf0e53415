// Hopper's attention kernel for float32. It is persistent and warp-specialized.
//
// Two consumer warpgroups have 64 rows each. TMA loads their resident tiles, and all the threads of
// the producer warpgroup load, split and transpose the streamed ones.
#include "attention/passes.cuh"
#include "attention/sm90/collective_3xtf32.cuh"

namespace ck {

// The tiles of one product. Each one's loads are in flight while its stage is still in use.
template <int kDim, bool kTransposes, class State>
CK_DEVICE void produce_tiles(State& state, HeadRows<float> source) {
#pragma unroll 1
  for (int col = 0; col < kDim; col += Tf32x3Tile::kSize) {
    const Tf32x3TileCopy<kTransposes> copy(source.from_col(col));
    state.produce([&](Tf32x3Tile& tile, MBarrier& full) {
      copy.store(tile);
      fence_proxy_async();
      full.arrive();
    });
  }
}

// In the order of the pass's products.
template <class Config, class State>
CK_DEVICE void produce_step(State& state, const Operands<float>& operands,
                            const AttentionParams& params, const WorkTile<Config>& work,
                            Step step) {
  constexpr int kQkDim = Config::kDims[kQk], kVoDim = Config::kDims[kVo];
  const auto qk = [&] { return streamed_rows<kQk>(operands, params, work, step); };
  const auto vo = [&] { return streamed_rows<kVo>(operands, params, work, step); };
  produce_tiles<kQkDim, false>(state, qk());
  if constexpr (Config::kNeedsDp) produce_tiles<kVoDim, false>(state, vo());
  if constexpr (!Config::kNeedsDp || Config::kHasDv) produce_tiles<kVoDim, true>(state, vo());
  if constexpr (Config::kNeedsDp) produce_tiles<kQkDim, true>(state, qk());
}

template <class T, class Bias, class Out, class Config, class Features>
CK_KERNEL attention_3xtf32(const TensorMaps<1>& resident_qk, const TensorMaps<1>& resident_vo,
                           const T* streamed_qk, const T* streamed_vo, const bool* mask,
                           const Bias* bias, const uint64* seed, const float* statistics,
                           float* states, Out* result_qk, Out* result_vo,
                           const AttentionParams& params, const AttentionScalars<float>& scalars) {
  constexpr int kConsumerWarps = Config::kThreads / 32;
  auto& shared = *static_cast<Tf32x3AttentionShared<Config>*>(aligned_shared_memory());
  shared.resident.init(1, kConsumerWarps);
  shared.streamed.init(128, kConsumerWarps);

  const int producer = uniform_warp_index() - kConsumerWarps;
  if (producer >= 0) {
    warpgroup_reg_dealloc<72>();
    const Operands<float> operands{{}, {streamed_qk, streamed_vo}};
    ResidentState<Config> resident(shared.resident);
    PipelineState<Tf32x3Tile, Config::kStages> streamed(shared.streamed);
    for_each_work_tile<Config>(params, [&](const WorkTile<Config>& work) {
      if (producer == 0) {
        produce_resident(resident, *resident_qk.maps, *resident_vo.maps, params, work);
      }
      work.for_each_step([&](Step step) { produce_step(streamed, operands, params, work, step); });
    });
    return;
  }
  warpgroup_reg_alloc<216>();
  const Modifiers<Config, Features, Bias> modifiers{mask, bias, seed, params, scalars};
  const auto pass = make_pass(modifiers, statistics, states, result_qk, result_vo);
  Tf32x3Collective<Config> collective(shared);
  for_each_work_tile<Config>(params,
                             [&](const WorkTile<Config>& work) { pass.run(collective, work); });
}

}  // namespace ck
