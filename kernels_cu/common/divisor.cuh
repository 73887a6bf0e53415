// Fast divmod by a magic multiplier, for indices of 32 or 64 bits. _blocks/divisor.py is the host's
// side.
#pragma once
#include "common/types.cuh"

namespace ck {

struct Divisor {
  int64 value;
  uint64 long_multiplier;
  unsigned multiplier;
  int shift;
};

// An index as an unsigned number, whose overflow is defined.
CK_DEVICE unsigned wrapping(int value) { return value; }
CK_DEVICE uint64 wrapping(int64 value) { return value; }

template <class Index> using Wrapping = decltype(wrapping(Index{}));

template <class Index> struct Division {
  Index quotient;
  Index remainder;
};

// Requires index >= 0, and a divisor that fits an Index.
template <class Index> CK_DEVICE Division<Index> divide(Index index, const Divisor& by) {
  Index quotient;
  if constexpr (sizeof index == 4) {
    quotient = (__umulhi(index, by.multiplier) + index) >> by.shift;
  } else {
    quotient = (__umul64hi(index, by.long_multiplier) + index) >> by.shift;
  }
  return {quotient, index - quotient * Index(by.value)};
}

// Returns index % base, and leaves index / base: the coordinate of the fastest mode, and the rest.
template <class Index> CK_DEVICE Index take_digit(Index& index, const Divisor& base) {
  const Division<Index> division = divide(index, base);
  index = division.quotient;
  return division.remainder;
}

}  // namespace ck
