// out = alpha * g + beta * out, where g is an activation's value or its gradient.
// common/elementwise/map.cuh says how threads map to elements.
#include "common/activations.cuh"
#include "common/philox.cuh"
#include "dropout/functors.cuh"
#include "common/elementwise/map.cuh"

namespace ck {

// kSlopeAtOutput is given the forward pass's result in the place of x.
enum Pass { kValue, kSlope, kSlopeAtOutput };

// Whether alpha is other than 1, and beta other than 0.
enum Blend { kPlain, kScaled, kAccumulated };

// Where the random numbers' key comes from. One that is passed by value costs fewer instructions.
enum Seed { kNoSeed, kSeedValue, kSeedPointer };

// One random word for each of a pack's elements. In C order, four of them share a block.
template <class At> CK_DEVICE void draw_words(const At& at, uint64 seed, unsigned* words) {
  constexpr bool kShare = At::is_packed(kDraw) && At::kElements % 4 == 0;
  const int64 start = at.walk.starts[kDraw];
#pragma unroll
  for (int i = 0; i < At::kElements; i += kShare ? 4 : 1) {
    if constexpr (kShare) {
      const PhiloxBlock block = philox(seed, uint64(start + at.first + i) / 4);
      memcpy(words + i, &block, sizeof block);
    } else {
      const int offset = At::is_packed(kDraw) ? at.first + i : at.runs(kDraw).offset(i);
      words[i] = philox_word(seed, start + offset);
    }
  }
}

template <class Function, class Real, int kPass, int kBlend, bool kRandom> struct ApplyActivation {
  Function function;
  Real alpha;
  Real beta;
  uint64 seed;

  template <class At>
  CK_DEVICE void operator()(const At& at, Real* x, const Real* dy, const Real* old) const {
    unsigned words[At::kElements] = {};
    if (kRandom) draw_words(at, seed, words);
#pragma unroll
    for (int i = 0; i < At::kElements; ++i) {
      Function f = function;
      if (kRandom) f.draw(unit_interval(words[i]));
      if constexpr (kPass == kValue) x[i] = f.value(x[i]);
      if constexpr (kPass == kSlope) x[i] = gradient(f, x[i], dy[i]);
      if constexpr (kPass == kSlopeAtOutput) x[i] = gradient_at_output(f, x[i], dy[i]);
      if (kBlend == kScaled) x[i] = alpha * x[i];
      if (kBlend == kAccumulated) x[i] = fma(alpha, x[i], beta * old[i]);
    }
  }
};

// With a seed, the function is given a random number for each element.
template <class Function, class T, int kPass, int kBlend, int kSeed, int kWidth, int kUnroll,
          int kRank, int kPacked>
CK_KERNEL activation(const T* x, const T* dy, T* out, const uint64* seed_pointer, const Walk& walk,
                     Compute<T> first, Compute<T> second, Compute<T> alpha, Compute<T> beta,
                     uint64 seed) {
  const ApplyActivation<Function, Compute<T>, kPass, kBlend, kSeed != kNoSeed> apply{
      {{first, second}}, alpha, beta, kSeed == kSeedPointer ? *seed_pointer : seed};
  map_elements<1, kWidth, kUnroll, kRank, kPacked, kPass != kValue, kBlend == kAccumulated>(
      x, dy, out, walk, apply);
}

}  // namespace ck
