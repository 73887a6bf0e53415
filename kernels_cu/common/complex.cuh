// Complex arithmetic that neither overflows nor underflows before its result does.
#pragma once
#include "common/math.cuh"

namespace ck {

template <class Real> struct Complex {
  Real re;
  Real im;
};

template <class Real> CK_DEVICE Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
  return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

template <class Real> CK_DEVICE Complex<Real> operator*(Complex<Real> z, Real factor) {
  return {z.re * factor, z.im * factor};
}

// a * conj(b), where a zero component of `a` times an infinite one of b is 0.
template <class Real> CK_DEVICE Complex<Real> times_conjugate(Complex<Real> a, Complex<Real> b) {
  return {times(a.re, b.re) + times(a.im, b.im), times(a.im, b.re) - times(a.re, b.im)};
}

template <class Real> CK_DEVICE bool is_nan(Complex<Real> z) {
  return z.re != z.re || z.im != z.im;
}

template <class Real> CK_DEVICE Complex<Real> not_a_number() {
  return {quiet_nan<Real>(), quiet_nan<Real>()};
}

template <class Real> CK_DEVICE Real larger_part(Complex<Real> z) {
  return fmax(fabs(z.re), fabs(z.im));
}

// Whether z is finite and not 0. A subnormal float counts as 0.
template <class Real> CK_DEVICE bool is_ordinary(Complex<Real> z) {
  constexpr Real kSmallest = sizeof(Real) == 4 ? 0x1p-126 : 0x1p-1074;
  return (fabs(z.re) < infinity<Real>()) & (fabs(z.im) < infinity<Real>()) &
         (larger_part(z) >= kSmallest);
}

// A finite number with the same argument as an infinite z.
template <class Real> CK_DEVICE Complex<Real> toward_infinity(Complex<Real> z) {
  return {copysign(Real(fabs(z.re) == infinity<Real>()), z.re),
          copysign(Real(fabs(z.im) == infinity<Real>()), z.im)};
}

// ldexp: z * 2^n for a whole n. For float, n is in effect clamped to about +-252, so requires
// components that overflow or underflow by then.
CK_DEVICE Complex<float> times_two_to(Complex<float> z, float n) {
  const float first = fmin(fmax(n, -126.f), 127.f), second = fmin(n - first, 127.f);
  return z * fast_exp2(second) * fast_exp2(first);
}

CK_DEVICE Complex<double> times_two_to(Complex<double> z, double n) {
  const int exponent = fmin(fmax(n, -4096.0), 4096.0);
  return {ldexp(z.re, exponent), ldexp(z.im, exponent)};
}

// As from frexp: z = unit * 2^exponent, where `unit`'s larger component has a magnitude in [1, 2).
template <class Real> struct Scaled {
  Complex<Real> unit;
  Real exponent;
};

// Requires an ordinary z.
CK_DEVICE Scaled<float> scale_down(Complex<float> z) {
  const unsigned field = __float_as_uint(larger_part(z)) >> 23;
  return {z * __uint_as_float((255 - field) << 23) * 0.5f, float(int(field) - 127)};
}

CK_DEVICE Scaled<double> scale_down(Complex<double> z) {
  const int exponent = ilogb(larger_part(z));
  return {times_two_to(z, -exponent), double(exponent)};
}

template <class Real> CK_DEVICE Real squared_size(Complex<Real> z) {
  return fma(z.re, z.re, z.im * z.im);
}

// exp(i pi x). It is exact on the axes.
template <class Real> CK_DEVICE Complex<Real> from_half_turns(Real x) {
  Complex<Real> z;
  sincospi(x, &z.im, &z.re);
  return z;
}

// The argument of a nonzero `unit` over pi, in [-1, 1]. It is exact on the axes.
CK_DEVICE double half_turns(Complex<double> unit) {
  return atan2(unit.im, unit.re) / 3.141592653589793;
}

CK_DEVICE float half_turns(Complex<float> unit) {
  const float across = fabs(unit.re), up = fabs(unit.im);
  const float t = fmin(across, up) * reciprocal(fmax(across, up));
  float angle = t * polynomial(t * t, 0.31830987, -0.10610247, 0.063638486, -0.045211606,
                               0.033871144, -0.02388691, 0.01358913, -0.0051148017, 0.0009071476);
  if (up > across) angle = 0.5f - angle;
  return copysign(unit.re < 0 ? 1 - angle : angle, unit.im);
}

template <class Real> CK_DEVICE Complex<Real> direction(Real radians) {
  Complex<Real> z;
  sincos(radians, &z.im, &z.re);
  return z;
}

// Rarely needed, and long, so it is kept out of line.
template <class Real> __device__ __noinline__ Real wrap_exactly(Real radians) {
  const Complex<Real> z = direction(radians);
  return atan2(z.im, z.re);
}

// The same angle in (-pi, pi]. One that is already there is untouched.
CK_DEVICE double wrap_angle(double radians) {
  return fabs(radians) <= 3.141592653589793 ? radians : wrap_exactly(radians);
}

CK_DEVICE float wrap_angle(float radians) {
  // Cody-Waite reduction with 2 pi in three terms: enough for moderate angles away from the cut.
  const float turns = rint(radians * 0.15915494f);
  const float rest = fma(turns, 1.7484555e-7f, fma(turns, -6.2831855f, radians));
  const bool is_inside = fabs(radians) < 3.14159274f;
  const bool is_moderate = (fabs(radians) < 1e5f) & (fabs(rest) < 3.1415f);
  if (!(is_inside | is_moderate)) return wrap_exactly(radians);
  return is_inside ? radians : fma(turns, 6.860498e-15f, rest);
}

}  // namespace ck
