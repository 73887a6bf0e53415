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

// For the backward pass, in the pairs that a thread of a transposed pass loads at once. One
// log-sum-exp would lose the total beside a large maximum, such as a bias of -1e9 gives.
template <class Real> struct alignas(2 * sizeof(Real)) QueryPair {
  Real maximum[2];
  // Of total * kWeightUnit. Infinite where there is no such query, or nothing for it to attend to.
  Real log2_total[2];
  // dy . y * kWeightUnit
  Real delta[2];
};

template <class Pair>
CK_DEVICE Pair* query_pairs(Pair* all, const AttentionParams& params, int batch, int head,
                            int first_query) {
  return all + (flat_head(params.shape, batch, head) * params.padded_queries + first_query) / 2;
}

}  // namespace ck
