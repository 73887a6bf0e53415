// Thread and warp reductions. Their order is fixed, so that results repeat bit for bit.
#pragma once
#include "common/types.cuh"

namespace ck {

struct Plus {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return a + b; }
};

struct IeeePlus {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return ieee_add(a, b); }
};

struct BitwiseOr {
  CK_DEVICE unsigned operator()(unsigned a, unsigned b) const { return a | b; }
};

// Ignores NaN.
struct Maximum {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return fmax(a, b); }
};

struct MaximumOrNan {
  template <class Real> CK_DEVICE Real operator()(Real a, Real b) const { return max_or_nan(a, b); }
};

// Combines one thread's values as a tree, which is both more exact and quicker than a chain.
template <int kCount, class Real, class Combine>
CK_DEVICE Real reduce_tree(const Real* values, Combine combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    return combine(reduce_tree<kCount / 2>(values, combine),
                   reduce_tree<kCount - kCount / 2>(values + kCount / 2, combine));
  }
}

template <int kCount, class Real, class Combine>
CK_DEVICE Real reduce(const Real (&values)[kCount], Combine combine) {
  return reduce_tree<kCount>(values, combine);
}

// Kahan summation, for a long chain. An infinite total is left as it is.
template <class Real> struct KahanSum {
  Real total = 0;
  Real compensation = 0;

  CK_DEVICE void add(Real term, Real factor = 1) {
    const Real corrected = ieee_fma(term, factor, compensation), sum = ieee_add(total, corrected);
    const Real lost = ieee_sub(corrected, ieee_sub(sum, total));
    compensation = fabs(sum) < infinity<Real>() ? lost : 0;
    total = sum;
  }
};

// A butterfly all-reduce within each kLanes consecutive lanes. All of them get the same bits.
template <int kLanes, class Real, class Combine>
CK_DEVICE Real reduce_lanes(Real value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

// A warp's exclusive prefix sum at this lane, and its total.
struct LaneSums {
  int below;
  int total;
};

CK_DEVICE LaneSums scan_lanes(int count) {
  LaneSums sums{0, count};
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int other = __shfl_xor_sync(~0u, sums.total, distance);
    sums.below += threadIdx.x & distance ? other : 0;
    sums.total += other;
  }
  return sums;
}

// Partial states of a reduction, kCount in each of kLanes lanes. A State merges them in its static
// `merge(partials)`, by calling `reduce` for each of its fields. A default-constructed State must
// be the identity.
template <int kLanes, int kCount, class State> struct PartialStates {
  State own[kCount];

  // Loads every `step`th of `count` states, from `first` on.
  static CK_DEVICE PartialStates gather(const State* partials, int first, int step, int count) {
    PartialStates gathered;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i * step < count) gathered.own[i] = partials[first + i * step];
    }
    return gathered;
  }

  template <class Combine, class Get> CK_DEVICE auto reduce(Combine combine, Get get) const {
    decltype(get(own[0])) values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = get(own[i]);
    return reduce_lanes<kLanes>(ck::reduce(values, combine), combine);
  }

  CK_DEVICE State merged() const { return kLanes * kCount == 1 ? own[0] : State::merge(*this); }
};

// One thread's merge of every `step`th state from `first` up to `stop`.
template <class State>
CK_DEVICE State merge_strided(int step, const State* partials, int first, int stop) {
  State total;
#pragma unroll 1
  for (int i = first; i < stop; i += 4 * step) {
    const State more = PartialStates<1, 4, State>::gather(partials, i, step, stop).merged();
    total = PartialStates<1, 2, State>{total, more}.merged();
  }
  return total;
}

// The state of a plain sum.
template <class Real> struct SumState {
  Real value = 0;

  template <class Partials> static CK_DEVICE SumState merge(const Partials& partials) {
    return {partials.reduce(Plus{}, [](SumState partial) { return partial.value; })};
  }
};

}  // namespace ck
