// Arithmetic and elementary functions under one name each, for real and complex numbers alike.
#pragma once
#include "common/complex_functions.cuh"

namespace ck {

// A complex number is an element like any other to map.cuh.
template <class Real> CK_DEVICE Complex<Real> widen(Complex<Real> z) { return z; }

template <class T> constexpr bool kIsComplex = false;
template <class Real> constexpr bool kIsComplex<Complex<Real>> = true;

template <class Real> CK_DEVICE Real real_part(Real x) { return x; }
template <class Real> CK_DEVICE Real real_part(Complex<Real> z) { return z.re; }
template <class Real> CK_DEVICE Real imag_part(Real) { return 0; }
template <class Real> CK_DEVICE Real imag_part(Complex<Real> z) { return z.im; }

// A conversion to a real type keeps the real part.
template <class T, class Source> CK_DEVICE T as(Source x) {
  if constexpr (kIsComplex<T>) {
    using Real = decltype(T::re);
    return {Real(real_part(x)), Real(imag_part(x))};
  } else {
    return T(real_part(x));
  }
}

template <class Real> CK_DEVICE Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}

template <class Real> CK_DEVICE Complex<Real> operator-(Complex<Real> z) { return {-z.re, -z.im}; }

template <class Real> CK_DEVICE Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
  return a + -b;
}

// Smith's method, in which |b|^2 cannot overflow.
template <class Real> CK_DEVICE Complex<Real> operator/(Complex<Real> a, Complex<Real> b) {
  if (fabs(b.im) > fabs(b.re)) a = {a.im, -a.re}, b = {b.im, -b.re};
  const Real ratio = b.im == 0 ? 0 : b.im / b.re, size = fma(b.im, ratio, b.re);
  return {(a.re + times(ratio, a.im)) / size, (a.im - times(ratio, a.re)) / size};
}

template <class Real> CK_DEVICE bool operator==(Complex<Real> a, Complex<Real> b) {
  return a.re == b.re && a.im == b.im;
}

template <class T> CK_DEVICE bool is_zero(T x) { return x == as<T>(0); }

template <class Real> CK_DEVICE Real conjugate(Real x) { return x; }
template <class Real> CK_DEVICE Complex<Real> conjugate(Complex<Real> z) { return {z.re, -z.im}; }

template <class Real> CK_DEVICE Real product(Real a, Real b) { return ieee_mul(a, b); }
template <class Real> CK_DEVICE Complex<Real> product(Complex<Real> a, Complex<Real> b) {
  return a * b;
}

template <class Real> CK_DEVICE Real modulus(Real x) { return fabs(x); }
template <class Real> CK_DEVICE Real modulus(Complex<Real> z) { return hypot(z.re, z.im); }

// x / |x|, or 0.
template <class Real> CK_DEVICE Real sign(Real x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
template <class Real> CK_DEVICE Complex<Real> sign(Complex<Real> z) {
  const Real size = is_zero(z) ? 1 : modulus(z);
  return {z.re / size, z.im / size};
}

// The toolkit's, but for two that Math has in fewer instructions.
template <class Real> struct RealFunctions {
  static CK_DEVICE Real exponential(Real x) { return exp(x); }
  static CK_DEVICE Real exp_minus_one(Real x) { return Math<Real>::exp_minus_one(x); }
  static CK_DEVICE Real logarithm(Real x) { return log(x); }
  static CK_DEVICE Real log_one_plus(Real x) { return log1p(x); }
  static CK_DEVICE Real square_root(Real x) { return sqrt(x); }
  static CK_DEVICE Real sine(Real x) { return sin(x); }
  static CK_DEVICE Real cosine(Real x) { return cos(x); }
  static CK_DEVICE Real hyperbolic_tangent(Real x) { return Math<Real>::hyperbolic_tangent(x); }
  static CK_DEVICE Real power(Real x, Real p) { return pow(x, p); }
};

// For results of type T.
template <class T, bool kIsHalf = sizeof(T) == 2> struct Functions : RealFunctions<T> {};

// Good to 2^-15. The toolkit's would leave a half type's kernels bound by arithmetic.
template <class T> struct Functions<T, true> : RealFunctions<float> {
  // The hardware's log2 has an absolute error, which is too much where `rise`, x - 1, is small.
  static CK_DEVICE float logarithm(float x, float rise) {
    const float near = rise * polynomial(rise, 1, -0.5, 1 / 3.0, -0.25);
    return fabs(rise) < 0x1p-4f ? near : fast_log2(x) * 0.6931471805599453f;
  }

  static CK_DEVICE float logarithm(float x) { return logarithm(x, x - 1); }
  static CK_DEVICE float log_one_plus(float x) { return logarithm(1 + x, x); }
  static CK_DEVICE float square_root(float x) { return fast_sqrt(x); }

  static CK_DEVICE float power(float x, float p) {
    const float exponent = p * fast_log2(x);
    return fabs(exponent) < 64 && fabs(p) < 64 ? fast_exp2(exponent) : unusual_power(x, p);
  }

  static __device__ __noinline__ float unusual_power(float x, float p) { return pow(x, p); }
};

template <class Real> struct Functions<Complex<Real>, false> {
  using Z = Complex<Real>;

  static CK_DEVICE Z exponential(Z z) { return Exp<Real>{}.value(z); }
  static CK_DEVICE Z logarithm(Z z) { return Log<Real>{}.value(z); }
  static CK_DEVICE Z square_root(Z z) { return any_power<false>(z, {0.5, 0}); }
  static CK_DEVICE Z power(Z z, Z p) { return is_zero(p) ? Z{1, 0} : any_power<false>(z, p); }

  static CK_DEVICE Z exp_minus_one(Z z) {
    if (!(fabs(z.re) < 1)) return exponential(z) - Z{1, 0};
    const Z half = direction(z.im / 2);
    const Real rise = expm1(z.re), versine = 2 * half.im * half.im;
    return {fma(rise, 1 - versine, -versine), (1 + rise) * 2 * half.re * half.im};
  }

  static CK_DEVICE Z log_one_plus(Z z) {
    Z result = logarithm({1 + z.re, z.im});
    if (larger_part(z) < Real(0.5)) result.re = log1p(fma(z.re, 2 + z.re, z.im * z.im)) / 2;
    return result;
  }

  static CK_DEVICE Z sine(Z z) {
    const Z unit = direction(z.re);
    return {times(unit.im, cosh(z.im)), unit.re * sinh(z.im)};
  }

  static CK_DEVICE Z cosine(Z z) {
    const Z unit = direction(z.re);
    return {unit.re * cosh(z.im), -times(unit.im, sinh(z.im))};
  }

  static CK_DEVICE Z hyperbolic_tangent(Z z) {
    const Real side = copysign(Real(1), z.re);
    const Z m = exp_minus_one(z * (-2 * side));
    return m / Z{2 + m.re, m.im} * -side;
  }
};

// By squaring, which takes a fraction of pow's time.
template <class Real> CK_DEVICE Real whole_power(Real x, int n) {
  Real base = n < 0 ? 1 / x : x, result = 1;
#pragma unroll 1
  for (int rest = max(n, -n); rest; rest >>= 1, base *= base) result *= rest & 1 ? base : 1;
  return result;
}

}  // namespace ck
