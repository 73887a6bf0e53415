// Complex exp, log and powers on principal branches, as functors with a `value` and a `slope`.
#pragma once
#include "common/complex.cuh"

namespace ck {

// factor * z^p, where z is NaN, 0 or infinite and p is not 0.
template <class Real>
__device__ __noinline__ Complex<Real> limit_of_power(Complex<Real> z, Complex<Real> p,
                                                     Complex<Real> factor) {
  const bool is_infinite = larger_part(z) == infinity<Real>();
  if (is_nan(z)) return not_a_number<Real>();
  if (is_infinite ? p.re < 0 : p.re > 0) return {0, 0};
  if (!is_infinite || p.im != 0) return not_a_number<Real>();
  const Complex<Real> unit = from_half_turns(p.re * half_turns(toward_infinity(z))) * factor;
  return {times(unit.re, infinity<Real>()), times(unit.im, infinity<Real>())};
}

// z^n by multiplying, so that results which are whole numbers are exact. Requires |n| <= 33.
template <class Real> CK_DEVICE Complex<Real> whole_power(Complex<Real> z, int n) {
  if (n == 0 || n == 1) return is_nan(z) ? not_a_number<Real>() : n ? z : Complex<Real>{1, 0};
  if (!is_ordinary(z)) return limit_of_power<Real>(z, {Real(n), 0}, {1, 0});
  const auto [unit, exponent] = scale_down(z);
  Complex<Real> base = unit;
  if (n < 0) base = {unit.re / squared_size(unit), -unit.im / squared_size(unit)};
  const int count = max(n, -n);
  Complex<Real> product = base;
#pragma unroll 1
  for (int bit = 30 - __clz(count); bit >= 0; --bit) {
    product = product * product;
    if (count >> bit & 1) product = product * base;
  }
  return times_two_to(product, n * exponent);
}

// z^p, or its slope p z^(p - 1). With z = unit * 2^k, the products of p and k are kept to twice
// the working precision: their rounding would otherwise grow with log |z|.
template <bool kSlope, class Real>
CK_DEVICE Complex<Real> any_power(Complex<Real> z, Complex<Real> p) {
  const Real real_power = kSlope ? p.re - 1 : p.re;
  if (!is_ordinary(z)) {
    return limit_of_power<Real>(z, {real_power, p.im}, kSlope ? p : Complex<Real>{1, 0});
  }
  const auto [unit, k] = scale_down(z);
  const Real angle = half_turns(unit), log_unit = quick_log2(squared_size(unit)) / 2;

  // log2 of z^p's size is large + small. The constant is pi / ln 2.
  const Real large = p.re * k;
  const Real small = fma(p.im * Real(-4.532360141827194), angle,
                         fma(real_power, log_unit, fma(p.re, k, -large)));
  const Real whole = rint(large + small);
  const Real size = quick_exp2(fmin(fmax(large - whole + small, Real(-2)), Real(2)));

  // Its argument over pi is turn + rest. kHigh + kLow is ln 2 / pi.
  constexpr Real kHigh = 0.2206356001526516;
  constexpr Real kLow = sizeof(Real) == 4 ? 7.2151822e-9 : -7.4617215e-18;
  const Real rate = p.im * kHigh, rate_low = fma(p.im, kLow, fma(p.im, kHigh, -rate));
  const Real turn = rate * k, turn_low = fma(rate_low, k, fma(rate, k, -turn));
  const Real rest = fma(rate, log_unit, turn_low) + fma(rint(turn / 2), Real(-2), turn);
  // With a real p, leaving out `rest` keeps the sign of a zero angle.
  const Real half_turn = p.im == 0 ? real_power * angle : fma(real_power, angle, rest);

  const Complex<Real> result = from_half_turns(half_turn) * size;
  return kSlope ? times_two_to(result * p, whole - k) : times_two_to(result, whole);
}

template <class T, class Real = Compute<T>> struct Exp {
  Complex<Real> unused;

  CK_DEVICE Complex<Real> value(Complex<Real> z) const {
    if (is_nan(z)) return not_a_number<Real>();
    if (z.re == -infinity<Real>()) return {0, 0};
    // In two halves, since e^x may overflow where e^x cos y does not.
    const Real root = exp(z.re / 2);
    const Complex<Real> unit = direction(z.im);
    return {unit.re * root * root, z.im == 0 ? z.im : unit.im * root * root};
  }
  CK_DEVICE Complex<Real> slope(Complex<Real> z) const { return value(z); }
};

template <class T, class Real = Compute<T>> struct Log {
  Complex<Real> unused;

  CK_DEVICE Complex<Real> value(Complex<Real> z) const {
    if (is_nan(z)) return not_a_number<Real>();
    const Real angle = atan2(z.im, z.re);
    if (!is_ordinary(z)) return {larger_part(z) > 1 ? infinity<Real>() : -infinity<Real>(), angle};
    const auto [unit, k] = scale_down(z);
    return {fma(k, Real(0.6931471805599453), log(squared_size(unit)) / 2), angle};
  }
  CK_DEVICE Complex<Real> slope(Complex<Real> z) const { return whole_power(z, -1); }
};

template <class T, class Real = Compute<T>> struct WholePower {
  Complex<Real> p;

  CK_DEVICE Complex<Real> value(Complex<Real> z) const { return whole_power(z, p.re); }
  CK_DEVICE Complex<Real> slope(Complex<Real> z) const {
    return whole_power(z, p.re == 0 ? 0 : p.re - 1) * p.re;
  }
};

template <class T, class Real = Compute<T>> struct Power {
  Complex<Real> p;

  CK_DEVICE Complex<Real> value(Complex<Real> z) const { return any_power<false>(z, p); }
  CK_DEVICE Complex<Real> slope(Complex<Real> z) const { return any_power<true>(z, p); }
};

}  // namespace ck
