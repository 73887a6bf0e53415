// An activation that follows another operator, and may need each element's place.
#pragma once
#include "common/activations.cuh"
#include "common/philox.cuh"

namespace ck {

// With kRandom, each element's first parameter is drawn from [first, second). That needs C order.
template <class Function, bool kRandom> struct FusedActivation {
  Function function;
  uint64 seed;

  CK_DEVICE Function at(int64 offset) const {
    Function f = function;
    if constexpr (kRandom) {
      const decltype(f.first) draw = unit_interval(philox_word(seed, offset));
      f.first = fma(draw, f.second - f.first, f.first);
    }
    return f;
  }
};

}  // namespace ck
