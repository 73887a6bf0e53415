// The collective of the kernels that take pointers, which run on any card.
#pragma once
#include "attention/simt.cuh"
#include "attention/sm80.cuh"

namespace ck {

template <class Config>
CK_DEVICE auto make_collective(const Operands<typename Config::T>& operands,
                               const AttentionParams& params, const WorkTile<Config>& work) {
  if constexpr (Config::kMath == MathMode::kSimt || !kHasTensorCores) {
    return SimtCollective<Config>(operands, params, work);
  } else {
    return Sm80Collective<Config>(operands, params, work);
  }
}

}  // namespace ck
