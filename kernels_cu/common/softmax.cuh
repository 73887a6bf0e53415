// The running maximum and sum of a softmax whose logits arrive in pieces.
#pragma once
#include "common/types.cuh"

namespace ck {

// Relative error about (2 + |x|) eps, which rounding `logit - peak` all but costs anyway.
CK_DEVICE float softmax_exp(float x) { return fast_exp2(x * 1.4426950408889634f); }
CK_DEVICE double softmax_exp(double x) { return exp(x); }

// NaN and +inf make `total` NaN. `peak` starts finite so that -inf gets weight 0, not NaN.
template <class Real> struct SoftmaxSum {
  Real peak = -largest<Real>();
  Real total = 0;

  CK_DEVICE Real weight(Real logit) const { return softmax_exp(logit - peak); }

  CK_DEVICE void raise_peak(Real new_peak) {
    total *= softmax_exp(peak - new_peak);
    peak = new_peak;
  }

  template <int kCount> CK_DEVICE void add(const Real (&logits)[kCount]) {
    Real new_peak = peak;
#pragma unroll
    for (int i = 0; i < kCount; ++i) new_peak = fmax(new_peak, logits[i]);
    raise_peak(new_peak);
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum += weight(logits[i]);
    total += sum;
  }
};

}  // namespace ck
