// A count, a mean and a sum of squared deviations, built up in pieces.
//
// Every square is of a distance from a mean, so a large mean cancels nothing. Every mean is one of
// the values plus a correction, so that of equal values is exact.
#pragma once
#include "common/math.cuh"
#include "common/slices/slices.cuh"

namespace ck {

template <class Real> struct Moments {
  Real count = 0;
  Real mean = 0;
  Real squares = 0;

  template <int kCount> CK_DEVICE void add(const Element<Real> (&elements)[kCount]) {
    // An absent x is 0, so that its distance is too.
    const auto distance = [](Element<Real> e, Real from) { return fma(-e.presence, from, e.x); };
    const Real old_count = count, old_mean = count > 0 ? mean : any_value(elements);
    count += sum_of(elements, [](Element<Real> e) { return e.presence; });
    const Real excess = sum_of(elements, [&](Element<Real> e) { return distance(e, old_mean); });
    const Real shift = excess * reciprocal(fmax(count, Real(1)));
    mean = old_mean + shift;
    Real chains[2] = {old_count * shift * shift, 0};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real gap = distance(elements[i], mean);
      chains[i % 2] = fma(gap, gap, chains[i % 2]);
    }
    squares += chains[0] + chains[1];
  }

  // Chan, Golub and LeVeque's merge. See reduce.cuh for `parts`.
  template <class Parts> static CK_DEVICE Moments of(const Parts& parts) {
    const Real count = parts.reduce(Plus{}, [](Moments part) { return part.count; });
    const Real highest = parts.reduce(
        Larger{}, [](Moments part) { return part.count > 0 ? part.mean : -largest<Real>(); });
    const Real anchor = count > 0 ? highest : 0;
    const Real excess =
        parts.reduce(Plus{}, [&](Moments part) { return part.count * (part.mean - anchor); });
    const Real mean = anchor + excess * reciprocal(fmax(count, Real(1)));
    return {count, mean, parts.reduce(Plus{}, [&](Moments part) {
              return fma(part.count * (part.mean - mean), part.mean - mean, part.squares);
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
