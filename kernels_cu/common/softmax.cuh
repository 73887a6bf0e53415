// Online softmax: the running maximum of the logits, and the sum of their exponentials.
#pragma once
#include "common/math.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

// NaN and +inf make `total` NaN. `maximum` starts finite so that -inf gets weight 0, not NaN.
template <class Real> struct OnlineSoftmax {
  Real maximum = -largest<Real>();
  Real total = 0;

  // A logit's unnormalised probability.
  CK_DEVICE Real weight(Real logit) const { return quick_exp(logit - maximum); }

  // Returns the factor by which earlier weights must be rescaled.
  CK_DEVICE Real update_max(Real logit) {
    const Real old_max = maximum;
    maximum = fmax(maximum, logit);
    total *= weight(old_max);
    return weight(old_max);
  }

  // Replaces logits with their weights.
  template <int kCount> CK_DEVICE void exponentiate(Real (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = weight(values[i]);
  }

  CK_DEVICE void add_repeated(Real logit, int count) {
    update_max(logit);
    total += count * weight(logit);
  }

  // Adds logits, and replaces them with their weights.
  template <int kCount> CK_DEVICE void add(Real (&values)[kCount]) {
    update_max(reduce(values, Maximum{}));
    exponentiate(values);
    total += reduce(values, Plus{});
  }

  // Merges states that are, or derive from, this type. See PartialStates.
  template <class Partials> static CK_DEVICE OnlineSoftmax merge(const Partials& partials) {
    OnlineSoftmax state;
    state.maximum =
        partials.reduce(Maximum{}, [](OnlineSoftmax partial) { return partial.maximum; });
    state.total = partials.reduce(Plus{}, [&](OnlineSoftmax partial) {
      return partial.total * state.weight(partial.maximum);
    });
    return state;
  }
};

// What a backward pass needs of a slice. Adding the two would round away part of the second.
template <class Real> struct LogSumExp {
  Real maximum;
  Real log_total;

  CK_DEVICE Real probability(Real logit) const { return quick_exp((logit - maximum) - log_total); }
};

}  // namespace ck
