// The attention kernel for any card. A block has one work tile.
#include "attention/collective.cuh"
#include "attention/passes.cuh"

namespace ck {

template <class T, class Bias, class Out, class Config, class Features>
CK_KERNEL attention(const T* resident_qk, const T* resident_vo, const T* streamed_qk,
                    const T* streamed_vo, const bool* mask, const Bias* bias, const uint64* seed,
                    const Compute<T>* statistics, Compute<T>* states, Out* result_qk,
                    Out* result_vo, const AttentionParams& params,
                    const AttentionScalars<Compute<T>>& scalars) {
  const Operands<T> operands{{resident_qk, resident_vo}, {streamed_qk, streamed_vo}};
  const Modifiers<Config, Features, Bias> modifiers{mask, bias, seed, params, scalars};
  const auto work = WorkTile<Config>::at(blockIdx.x, params);
  auto collective = make_collective(operands, params, work);
  make_pass(modifiers, statistics, states, result_qk, result_vo).run(collective, work);
}

}  // namespace ck
