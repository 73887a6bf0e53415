// What the passes hand each other about each query.
//
// The forward pass's state is an OnlineSoftmax. Its methods do not apply, as they know no scale.
#pragma once
#include "attention/params.cuh"
#include "common/softmax.cuh"

namespace ck {

// Weights are computed 2^kHeadroom times too large, so that small ones stay normal in float16.
template <class T> constexpr int kHeadroom = kSame<T, Half> ? 12 : 0;
template <class T> constexpr float kWeightUnit = 1.f / (1 << kHeadroom<T>);

// A row's weights are 2^(scale_log2 * (logit - shift) + offset).
//
// Half types fold the maximum into the offset, so that a weight takes one FMA. But not a huge
// one, such as a bias of -1e9 gives: its rounding error would swamp the rest of the exponent.
template <class T> struct Exponent {
  using Real = Compute<T>;
  static constexpr bool kFolds = sizeof(T) == 2;
  Real shift, offset;

  // The maximum gets the weight 2^log2_weight.
  static CK_DEVICE Exponent of(Real maximum, Real scale_log2, Real log2_weight) {
    const bool is_folded = kFolds && fabs(maximum * scale_log2) < 256;
    const Real folded = fma(-maximum, scale_log2, log2_weight);
    return {is_folded ? 0 : maximum, is_folded ? folded : log2_weight};
  }

  // Whether the warp must subtract its shifts.
  static CK_DEVICE bool any_shifts(Real first, Real second) {
    return !kFolds || __any_sync(~0u, (first != 0) | (second != 0));
  }
};

// For the backward pass, in the pairs that a thread of a transposed pass loads at once.
template <class Real> struct alignas(2 * sizeof(Real)) QueryPair {
  // The Exponent of the normalized weights, with their headroom. The offset is -inf where there is
  // no such query, or nothing for it to attend to.
  Real shift[2];
  Real offset[2];
  // dy . y * kWeightUnit
  Real delta[2];
};

template <class Pair>
CK_DEVICE Pair* query_pairs(Pair* all, const AttentionParams& params, int batch, int head,
                            int first_query) {
  return all + (flat_head(params.shape, batch, head) * params.padded_queries + first_query) / 2;
}

}  // namespace ck
