// An activation that follows another operator, and may need each element's place.
#pragma once
#include "common/activations.cuh"
#include "common/philox.cuh"

namespace ck {

// Where an array's random numbers start in the stream of a seed. A seed pointer overrides `seed`.
struct Stream {
  uint64 seed;
  int64 start;
};

// With kRandom, each element takes the random number at its offset. That needs C order.
template <class Function, bool kRandom> struct FusedActivation {
  Function function;
  Stream stream;

  CK_DEVICE FusedActivation(Function function, Stream stream, const uint64* seed_pointer)
      : function(function), stream(stream) {
    if (kRandom && seed_pointer) this->stream.seed = *seed_pointer;
  }

  CK_DEVICE Function at(int64 offset) const {
    Function f = function;
    if constexpr (kRandom) f.draw(unit_interval(philox_word(stream.seed, stream.start + offset)));
    return f;
  }
};

}  // namespace ck
