// Reductions in a fixed order, so that results repeat bit for bit.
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

// Kahan's sum, for a long chain. An infinite total is left as it is.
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

// Combines the values of each kLanes consecutive lanes. All of them get the same bits.
template <int kLanes, class Real, class Combine>
CK_DEVICE Real reduce_lanes(Real value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

// The sum of the counts of the lanes below this one, and of all 32.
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

// Partial results, kCount in each of kLanes lanes. Their type merges them in a static `of(parts)`,
// one number at a time. One that is made by default must be empty, and change nothing.
template <int kLanes, int kCount, class Part> struct Parts {
  Part own[kCount];

  // Every `step`th of `count` parts, from `first` on.
  static CK_DEVICE Parts gather(const Part* parts, int first, int step, int count) {
    Parts gathered;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i * step < count) gathered.own[i] = parts[first + i * step];
    }
    return gathered;
  }

  template <class Combine, class Get> CK_DEVICE auto reduce(Combine combine, Get get) const {
    decltype(get(own[0])) values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = get(own[i]);
    return reduce_lanes<kLanes>(ck::reduce(values, combine), combine);
  }

  CK_DEVICE Part merged() const { return kLanes * kCount == 1 ? own[0] : Part::of(*this); }
};

// One thread's merge of every `step`th part from `first` up to `stop`.
template <class Part> CK_DEVICE Part merge_every(int step, const Part* parts, int first, int stop) {
  Part total;
#pragma unroll 1
  for (int i = first; i < stop; i += 4 * step) {
    const Part more = Parts<1, 4, Part>::gather(parts, i, step, stop).merged();
    total = Parts<1, 2, Part>{total, more}.merged();
  }
  return total;
}

// The plainest such result.
template <class Real> struct Total {
  Real value = 0;

  template <class Parts> static CK_DEVICE Total of(const Parts& parts) {
    return {parts.reduce(Plus{}, [](Total part) { return part.value; })};
  }
};

}  // namespace ck
