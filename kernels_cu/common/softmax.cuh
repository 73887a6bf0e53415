// The running maximum and sum of a softmax whose logits arrive in pieces.
#pragma once
#include "common/math.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// NaN and +inf make `total` NaN. `peak` starts finite so that -inf gets weight 0, not NaN.
template <class Real> struct SoftmaxSum {
  Real peak = -largest<Real>();
  Real total = 0;

  // A logit's probability, times `total`.
  CK_DEVICE Real weight(Real logit) const { return quick_exp(logit - peak); }

  // Returns the factor by which earlier weights shrink.
  CK_DEVICE Real raise_peak(Real logit) {
    const Real old_peak = peak;
    peak = fmax(peak, logit);
    total *= weight(old_peak);
    return weight(old_peak);
  }

  // Replaces logits with their weights.
  template <int kCount> CK_DEVICE void weigh(Real (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = weight(values[i]);
  }

  CK_DEVICE void add_equal(Real logit, int count) {
    raise_peak(logit);
    total += count * weight(logit);
  }

  // Adds logits, and replaces them with their weights.
  template <int kCount> CK_DEVICE void add(Real (&values)[kCount]) {
    raise_peak(reduce(values, Larger{}));
    weigh(values);
    total += reduce(values, Plus{});
  }

  // Merges parts that are, or derive from, this type. See reduce.cuh.
  template <class Parts> static CK_DEVICE SoftmaxSum of(const Parts& parts) {
    SoftmaxSum sum;
    sum.peak = parts.reduce(Larger{}, [](SoftmaxSum part) { return part.peak; });
    sum.total =
        parts.reduce(Plus{}, [&](SoftmaxSum part) { return part.total * sum.weight(part.peak); });
    return sum;
  }
};

}  // namespace ck
