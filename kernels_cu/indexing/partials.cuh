// What scatter keeps of the elements that it has combined so far. A default one is the identity.
#pragma once
#include "indexing/indices.cuh"

namespace ck {

template <class Real, int kReduce, bool = kReduce == kMax || kReduce == kMin> struct Partial {
  Real sum = 0;

  static CK_DEVICE Partial of(Real x, int) { return {x}; }
  CK_DEVICE void merge(Partial other) { sum += other.sum; }
  CK_DEVICE Real result(int count) const { return kReduce == kMean && count ? sum / count : sum; }
};

// NaN beats every number, and the earlier item wins a tie, so the order of merging has no effect.
// `arg_item` is the argmax, or -1 for none. A minimum is the maximum of the negated elements.
template <class Real, int kReduce> struct Partial<Real, kReduce, true> {
  Real maximum = 0;
  int arg_item = -1;

  static CK_DEVICE Partial of(Real x, int item) { return {kReduce == kMax ? x : -x, item}; }

  CK_DEVICE void merge(Partial other) {
    const bool is_nan = maximum != maximum, is_other_nan = other.maximum != other.maximum;
    const bool is_tie = other.maximum == maximum || (is_nan && is_other_nan);
    const bool is_beaten =
        is_tie ? other.arg_item < arg_item : other.maximum > maximum || is_other_nan;
    if (arg_item < 0 || (other.arg_item >= 0 && is_beaten)) *this = other;
  }

  CK_DEVICE Real result(int count) const { return kReduce == kMin && count ? -maximum : maximum; }
};

// One for each element of a vector.
template <class Scalar, int kWidth>
struct alignas(sizeof(Scalar) * kWidth < 16 ? sizeof(Scalar) * kWidth : 16) PartialVector {
  Scalar elements[kWidth];

  CK_DEVICE void merge(const PartialVector& other) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) elements[i].merge(other.elements[i]);
  }
};

}  // namespace ck
