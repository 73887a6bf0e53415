// Welford's algorithm: a count, a mean and a sum of squared deviations (M2), updated by fragments.
//
// Only deviations from a mean are squared, so a large mean causes no cancellation. Every mean is
// one of the values plus a correction, so the mean of equal values is exact.
//
// Each value counts as `unit`, a power of 4 that keeps a whole slice's count within 1. So `m2`
// overflows only if the variance does. Its terms may be subnormal, and must not be flushed.
#pragma once
#include "common/math.cuh"
#include "common/reduce/operation.cuh"

namespace ck {

// A variance that overflowed gives NaN, where it would silently make every normalised value 0.
template <class Real> CK_DEVICE Real inverse_std_of(Real variance, Real eps) {
  return variance < infinity<Real>() ? rsqrt(variance + eps) : quiet_nan<Real>();
}

template <class Real> struct Welford {
  Real count = 0;
  Real mean = 0;
  Real m2 = 0;

  // Takes in the first input of each element.
  template <class Unpacked, int kCount>
  CK_DEVICE void add(const Unpacked (&elements)[kCount], Real root_of_unit) {
    const Real unit = root_of_unit * root_of_unit, old_count = count;
    const Real old_mean = count > 0 ? mean : any_value(elements);
    count = fma(sum_of(elements, [](Unpacked e) { return e.valid; }), unit, count);
    // A masked-out x is 0, and so is its deviation.
    const Real excess =
        sum_of(elements, [&](Unpacked e) { return fma(-e.valid, old_mean, e.in[0]); });
    const Real shift = excess * (unit * reciprocal(fmax(count, unit)));
    mean = old_mean + shift;
    const Real scaled_mean = mean * root_of_unit;
    Real chains[2] = {ieee_mul(old_count * shift, shift), 0};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real deviation = fma(elements[i].in[0], root_of_unit, -elements[i].valid * scaled_mean);
      chains[i % 2] = ieee_fma(deviation, deviation, chains[i % 2]);
    }
    m2 = ieee_add(m2, ieee_add(chains[0], chains[1]));
  }

  // Chan, Golub and LeVeque's parallel merge. See PartialStates.
  template <class Partials> static CK_DEVICE Welford merge(const Partials& partials) {
    const Real count = partials.reduce(Plus{}, [](Welford partial) { return partial.count; });
    const Real highest = partials.reduce(Maximum{}, [](Welford partial) {
      return partial.count > 0 ? partial.mean : -largest<Real>();
    });
    const Real pivot = count > 0 ? highest : 0;
    const Real excess = partials.reduce(
        IeeePlus{}, [&](Welford partial) { return ieee_mul(partial.count, partial.mean - pivot); });
    const Real mean = count > 0 ? ieee_fma(excess, reciprocal(count), pivot) : 0;
    return {count, mean, partials.reduce(IeeePlus{}, [&](Welford partial) {
              return ieee_fma(partial.count * (partial.mean - mean), partial.mean - mean,
                              partial.m2);
            })};
  }

  template <class Unpacked, int kCount>
  static CK_DEVICE Real any_value(const Unpacked (&elements)[kCount]) {
    Real value = 0;
#pragma unroll
    for (int i = kCount - 1; i >= 0; --i) value = elements[i].valid > 0 ? elements[i].in[0] : value;
    return value;
  }
};

}  // namespace ck
