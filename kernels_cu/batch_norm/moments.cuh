// A count, a mean and a sum of squared deviations, built up in pieces (Welford).
//
// Every square is of a distance from a mean, so a large mean cancels nothing. Every mean is one of
// the values plus a correction, so that of equal values is exact.
//
// Each value counts as `unit`, a power of 4 that keeps a whole slice's count within 1. So `squares`
// overflows only if the variance does. Its terms may be subnormal, and must not be flushed.
#pragma once
#include "common/math.cuh"
#include "common/reduce/slices.cuh"

namespace ck {

template <class Real> struct Moments {
  Real count = 0;
  Real mean = 0;
  Real squares = 0;

  template <int kCount>
  CK_DEVICE void add(const Element<Real> (&elements)[kCount], Real root_of_unit) {
    const Real unit = root_of_unit * root_of_unit, old_count = count;
    const Real old_mean = count > 0 ? mean : any_value(elements);
    count = fma(sum_of(elements, [](Element<Real> e) { return e.presence; }), unit, count);
    // An absent x is 0, so that its distance is too.
    const Real excess =
        sum_of(elements, [&](Element<Real> e) { return fma(-e.presence, old_mean, e.x); });
    const Real shift = excess * (unit * reciprocal(fmax(count, unit)));
    mean = old_mean + shift;
    const Real scaled_mean = mean * root_of_unit;
    Real chains[2] = {ieee_mul(old_count * shift, shift), 0};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real gap = fma(elements[i].x, root_of_unit, -elements[i].presence * scaled_mean);
      chains[i % 2] = ieee_fma(gap, gap, chains[i % 2]);
    }
    squares = ieee_add(squares, ieee_add(chains[0], chains[1]));
  }

  // Chan, Golub and LeVeque's merge. See reduce.cuh for `parts`.
  template <class Parts> static CK_DEVICE Moments of(const Parts& parts) {
    const Real count = parts.reduce(Plus{}, [](Moments part) { return part.count; });
    const Real highest = parts.reduce(
        Larger{}, [](Moments part) { return part.count > 0 ? part.mean : -largest<Real>(); });
    const Real anchor = count > 0 ? highest : 0;
    const Real excess = parts.reduce(
        IeeePlus{}, [&](Moments part) { return ieee_mul(part.count, part.mean - anchor); });
    const Real mean = count > 0 ? ieee_fma(excess, reciprocal(count), anchor) : 0;
    return {count, mean, parts.reduce(IeeePlus{}, [&](Moments part) {
              return ieee_fma(part.count * (part.mean - mean), part.mean - mean, part.squares);
            })};
  }

  template <int kCount> static CK_DEVICE Real any_value(const Element<Real> (&elements)[kCount]) {
    Real value = 0;
#pragma unroll
    for (int i = kCount - 1; i >= 0; --i) value = elements[i].presence > 0 ? elements[i].x : value;
    return value;
  }
};

}  // namespace ck
