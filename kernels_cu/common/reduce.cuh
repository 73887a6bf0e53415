// Reductions in a fixed order, so that results repeat bit for bit.
#pragma once
#include "common/types.cuh"

namespace ck {

struct Plus {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return a + b; }
};

// Ignores NaN.
struct Larger {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return fmax(a, b); }
};

// Combines one thread's values as a tree, which is both more exact and quicker than a chain.
template <int kCount, class Real, class Combine>
CK_DEVICE Real reduce_first(const Real* values, Combine combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    return combine(reduce_first<kCount / 2>(values, combine),
                   reduce_first<kCount - kCount / 2>(values + kCount / 2, combine));
  }
}

template <int kCount, class Real, class Combine>
CK_DEVICE Real reduce(const Real (&values)[kCount], Combine combine) {
  return reduce_first<kCount>(values, combine);
}

}  // namespace ck
