// The mask, the bias and dropout of a call, which every pass applies in the same way.
#pragma once
#include "attention/dropout.cuh"
#include "attention/logits.cuh"
#include "attention/statistics.cuh"

namespace ck {

template <class Config, class Features, class Bias> struct Modifiers {
  using Real = typename Config::Real;
  using Work = WorkTile<Config>;

  const bool* mask;
  const Bias* bias;
  const uint64* seed;
  const AttentionParams& params;
  const AttentionScalars<Real>& scalars;

  CK_DEVICE LogitTile<Config, Features, Bias> logits(const Work& work, Step step) const {
    return {reinterpret_cast<const uint8*>(mask), bias, scalars.scale, params, work, step};
  }

  CK_DEVICE auto dropout(const Work& work, Step step) const {
    if constexpr (Features::kDropout) {
      return DropoutTile<Config>(seed, scalars.dropout, params, work, step);
    } else {
      return NoDropout{};
    }
  }

  CK_DEVICE Real dropout_scale() const { return Features::kDropout ? scalars.dropout_scale : 1; }

  // From a weight of the backward pass to the one that multiplied v.
  CK_DEVICE Real weight_scale() const { return dropout_scale() * kWeightUnit<typename Config::T>; }
};

}  // namespace ck
