// out = alpha * g + beta * out, where g is an activation's value or its gradient.
// map.cuh says how threads map to elements.
#include "common/activations.cuh"
#include "common/elementwise/dropout.cuh"
#include "common/elementwise/map.cuh"
#include "common/pass.cuh"
#include "common/philox.cuh"

namespace ck {

// kDraw is no array: its offset is the element's index in the stream of random numbers.
enum ActivationOperand { kOut, kX, kDy, kDraw };

// kScaled applies alpha, and kAccumulated beta too. kMaybeAccumulated has a beta that may be 0.
enum Blend { kPlain, kScaled, kAccumulated, kMaybeAccumulated };

// Where the Philox key comes from. One that is passed by value costs fewer instructions.
enum Seed { kNoSeed, kSeedValue, kSeedPointer };

// One random word for each element of a vector. In C order, four of them share a Philox block.
template <class At> CK_DEVICE void draw_words(const At& at, uint64 seed, unsigned* words) {
  constexpr bool kShare = At::is_contiguous(kDraw) && At::kElements % 4 == 0;
  const int64 start = at.iteration.starts[kDraw];
#pragma unroll
  for (int i = 0; i < At::kElements; i += kShare ? 4 : 1) {
    if constexpr (kShare) {
      const PhiloxBlock block = philox(seed, uint64(start + at.first + i) / 4);
      memcpy(words + i, &block, sizeof block);
    } else {
      const int offset = At::is_contiguous(kDraw) ? at.first + i : at.runs(kDraw).offset(i);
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
  CK_DEVICE void operator()(const At& at, Real* out, const Real* dy, const Real* x) const {
    unsigned words[At::kElements] = {};
    if (kRandom) draw_words(at, seed, words);
#pragma unroll
    for (int i = 0; i < At::kElements; ++i) {
      Function f = function;
      if (kRandom) f.draw(unit_interval(words[i]));
      Real g;
      if constexpr (kPass == kValue) g = f.value(x[i]);
      if constexpr (kPass == kGradient) g = gradient(f, x[i], dy[i]);
      if constexpr (kPass == kGradientAtOutput) g = gradient_at_output(f, x[i], dy[i]);
      const bool adds = kBlend == kAccumulated || (kBlend == kMaybeAccumulated && beta != 0);
      out[i] = adds ? fma(alpha, g, beta * out[i]) : kBlend == kPlain ? g : alpha * g;
    }
  }
};

// With a seed, the function is given a random number for each element. In has T's compute type.
template <class Function, class T, class In, int kPass, int kBlend, int kSeed, int kWidth,
          int kUnroll, int kRank, int kContiguous>
CK_KERNEL activation(T* out, const In* x, const T* dy, const uint64* seed_pointer,
                     const Iteration<4, kRank>& iteration, Compute<T> first, Compute<T> second,
                     Compute<T> alpha, Compute<T> beta, uint64 seed) {
  const ApplyActivation<Function, Compute<T>, kPass, kBlend, kSeed != kNoSeed> apply{
      {{first, second}}, alpha, beta, kSeed == kSeedPointer ? *seed_pointer : seed};
  map_elements<1, kWidth, kUnroll, kContiguous>(
      iteration, apply, output<kOut, kBlend >= kAccumulated>(out), input<kDy, kPass != kValue>(dy),
      input<kX>(x));
}

// Where a pointer is not null, it replaces the value.
template <class Function, class T, class In, int kPass, int kBlend, int kSeed, int kWidth,
          int kUnroll, int kRank, int kContiguous>
CK_KERNEL activation_with_device_scalars(T* out, const In* x, const T* dy,
                                         const uint64* seed_pointer,
                                         const Compute<T>* alpha_pointer,
                                         const Compute<T>* beta_pointer,
                                         const Iteration<4, kRank>& iteration, Compute<T> first,
                                         Compute<T> second, Compute<T> alpha, Compute<T> beta,
                                         uint64 seed) {
  activation<Function, T, In, kPass, kBlend, kSeed, kWidth, kUnroll, kRank, kContiguous>(
      out, x, dy, seed_pointer, iteration, first, second, alpha_pointer ? *alpha_pointer : alpha,
      beta_pointer ? *beta_pointer : beta, seed);
}

}  // namespace ck
