// One kernel serves the forward and the backward passes, so it takes the pointers of both.
#pragma once
#include "attention/backward.cuh"
#include "attention/forward.cuh"

namespace ck {

// The forward pass writes y to `result_vo`, and `states` unless that is null. The backward passes
// read `statistics`, and write dq or dk to `result_qk` and dv to `result_vo`.
template <class Config, class Features, class Bias, class Out, class Real>
CK_DEVICE auto make_pass(const Modifiers<Config, Features, Bias>& modifiers, const Real* statistics,
                         Real* states, Out* result_qk, Out* result_vo) {
  if constexpr (Config::kPass == AttentionPass::kForward) {
    return ForwardPass<Config, Features, Bias, Out>{
        modifiers, result_vo, reinterpret_cast<OnlineSoftmax<Real>*>(states)};
  } else {
    return BackwardPass<Config, Features, Bias, Out>{
        modifiers, reinterpret_cast<const QueryPair<Real>*>(statistics), result_qk, result_vo};
  }
}

}  // namespace ck
