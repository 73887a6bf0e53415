// The interface between reduce_then_apply.cuh and an operator's arithmetic.
#pragma once
#include "common/reduce/warp.cuh"

namespace ck {

// `offset` is the element's index in memory. A masked-out element has 0 for `valid` and for dy, and
// 0 or -inf for x: see kTakesLogits.
template <class Real> struct Element {
  Real x;
  Real dy;
  Real valid;
  int64 offset;
};

template <class Real, int kCount, class Term>
CK_DEVICE Real sum_of(const Element<Real> (&elements)[kCount], Term term) {
  Real terms[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) terms[i] = term(elements[i]);
  return reduce(terms, Plus{});
}

// An operation derives from this, and overrides what it needs. It must also define:
//   State                                    made of numbers of the compute type: see PartialStates
//   accumulate(state, constants, elements)   which takes in an array of one slice's elements
struct ReduceOperation {
  static constexpr bool kReadsDy = false;
  // Whether a masked-out x is -inf, rather than 0.
  static constexpr bool kTakesLogits = false;
  // If false, `apply` is given no coefficients, and runs in the same pass as `accumulate`.
  static constexpr bool kApplyUsesState = true;

  // Per-slice values that do not depend on the reduction, such as a channel's weight.
  struct Constants {};
  CK_DEVICE Constants load_constants(int64 slice) const { return {}; }

  // What `apply` needs of a slice's final State.
  struct Coefficients {};
  template <class... Rest>
  CK_DEVICE Coefficients finalize(const Rest&... constants_and_state) const {
    return {};
  }

  // An element's result.
  template <class Real> CK_DEVICE Real apply(Constants, Coefficients, Element<Real> element) const {
    return element.x;
  }

  // Stores per-slice results. Exactly one thread calls this for each slice.
  template <class State> CK_DEVICE void write_slice(int64 slice, State state) const {}
};

}  // namespace ck
