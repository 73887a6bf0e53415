// An index as several digits, such as a pixel's image, row and column, and what is linear in them.
// _blocks/radix.py works out the fields.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// Indices run up to `count`. `weights` are those of the digits after the fastest.
struct Radix {
  int64 count;
  Divisor weights[4];
};

// Its factors are for the index's quotients by each weight, so that no remainder is needed.
// The terms may overflow, and their sum is right all the same.
struct Linear {
  uint64 start;
  uint64 factors[5];
};

template <int kCount, class Index> class Digits {
 public:
  CK_DEVICE Digits(Index index, const Radix& radix) {
    quotients_[0] = index;
#pragma unroll
    for (int i = 1; i < kCount; ++i) quotients_[i] = divide(index, radix.weights[i - 1]).quotient;
  }

  CK_DEVICE Index operator[](const Linear& linear) const {
    Wrapping<Index> value = linear.start;
#pragma unroll
    for (int i = 0; i < kCount; ++i) value += quotients_[i] * Wrapping<Index>(linear.factors[i]);
    return value;
  }

 private:
  Wrapping<Index> quotients_[kCount];
};

}  // namespace ck
