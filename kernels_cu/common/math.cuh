// Elementary functions, each with only as much precision as a result of type T needs.
//
// double takes the toolkit's. float builds on the hardware's 2^x, log2 and 1/x, and stays within a
// few eps. Half types get shorter polynomials, good to 1e-4, or their kernels would be
// compute-bound. Each polynomial is a minimax fit of the relative error on its interval.
#pragma once
#include "common/types.cuh"

namespace ck {

// Horner's rule. Coefficients go from the constant term up.
template <class Real, class... Rest> CK_DEVICE Real polynomial(Real x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return fma(polynomial(x, rest...), x, Real(first));
  }
}

// Unlike fmax and fmin, these propagate a NaN in x. The bounds are converted to x's type.
template <class Real> CK_DEVICE Real at_least(Real x, decltype(+x) low) {
  return x < low ? low : x;
}

template <class Real> CK_DEVICE Real at_most(Real x, decltype(+x) high) {
  return x > high ? high : x;
}

template <class Real> CK_DEVICE Real clip(Real x, decltype(+x) low, decltype(+x) high) {
  return at_most(at_least(x, low), high);
}

// factor * x, except that 0 times an infinite x is 0.
template <class Real> CK_DEVICE Real times(Real factor, Real x) {
  const Real limit = factor == 0 ? largest<Real>() : infinity<Real>();
  return factor * (fabs(x) > limit ? limit : x);
}

// Relative error about (2 + |x|) eps, which is close to what the rounding of x already costs.
CK_DEVICE float quick_exp(float x) { return fast_exp2(x * 1.4426950408889634f); }
CK_DEVICE double quick_exp(double x) { return exp(x); }

CK_DEVICE float quick_exp2(float x) { return fast_exp2(x); }
CK_DEVICE double quick_exp2(double x) { return exp2(x); }

CK_DEVICE float quick_log2(float x) { return fast_log2(x); }
CK_DEVICE double quick_log2(double x) { return log2(x); }

CK_DEVICE float reciprocal(float x) { return fast_reciprocal(x); }
CK_DEVICE double reciprocal(double x) { return 1 / x; }

template <class Real> CK_DEVICE Real sigmoid(Real x) { return reciprocal(1 + quick_exp(-x)); }

template <class T> struct Math {
  using Real = Compute<T>;
  static constexpr bool kDouble = sizeof(T) == 8, kHalf = sizeof(T) == 2;

  static CK_DEVICE Real exp_minus_one(Real x) {
    if constexpr (kDouble) {
      return expm1(x);
    } else if constexpr (kHalf) {
      const Real far = quick_exp(x) - 1, near = x * polynomial(x, 1, 0.5);
      return fabs(x) < 0x1p-7f ? near : far;
    } else {
      const Real far = quick_exp(x) - 1;
      const Real near = x * polynomial(x, 1, 0.50000006, 0.16666664, 0.04166536, 0.008333579,
                                       0.0013996176, 0.0001984981);
      return fabs(x) < 0.5f ? near : far;
    }
  }

  // Requires 0 <= x <= 1.
  static CK_DEVICE Real log_one_plus(Real x) {
    if constexpr (kDouble) {
      return log1p(x);
    } else if constexpr (kHalf) {
      return x * polynomial(x, 1, -0.49777448, 0.30922472, -0.16136299, 0.04310623);
    } else {
      return x * polynomial(x, 1, -0.49999648, 0.33321324, -0.24857163, 0.19153655, -0.13753802,
                            0.07920452, -0.030065786, 0.0053648227);
    }
  }

  static CK_DEVICE Real hyperbolic_tangent(Real x) {
    const Real m = exp_minus_one(-2 * fabs(x));
    return copysign(m * reciprocal(2 + m), x);
  }

  // Requires |x| <= 1.
  static CK_DEVICE Real small_log_cosh(Real x) {
    const Real square = x * x;
    if constexpr (kDouble) {
      const Real m = expm1(x);
      return log1p(m * m / (2 + 2 * m));
    } else if constexpr (kHalf) {
      return square * polynomial(square, 0.5, -0.08311463, 0.02079758, -0.003911205);
    } else {
      return square * polynomial(square, 0.5, -0.08333094, 0.022186762, -0.0065721967, 0.0017985891,
                                 -0.00030143437);
    }
  }

  // Requires |x| <= 1.
  static CK_DEVICE Real small_x_minus_tanh(Real x) {
    const Real square = x * x;
    if constexpr (kDouble) {
      // Lambert's continued fraction: tanh x = x / (1 + x^2 / (3 + x^2 / (5 + ...))).
      Real rest = 0;
#pragma unroll 1
      for (int odd = 21; odd > 1; odd -= 2) rest = square / (odd + rest);
      return x * rest / (1 + rest);
    } else if constexpr (kHalf) {
      return x * square * polynomial(square, 0.33329934, -0.13223082, 0.0480741, -0.010761085);
    } else {
      return x * square *
             polynomial(square, 0.3333333, -0.13333128, 0.053934827, -0.021660278, 0.008219233,
                        -0.002510733, 0.00042078603);
    }
  }

  // exp(-x^2 / 2)
  static CK_DEVICE Real bell(Real x) {
    if constexpr (kDouble) {
      return exp(-0.5 * x * x);
    } else {
      return fast_exp2(x * x * -0.7213475204444817f);
    }
  }

  // The standard normal survival function, 1 - Phi(x). Requires 0 <= x <= kTailEnd, where it is 0.
  static constexpr Real kTailEnd = kDouble ? 40 : 15;
  static CK_DEVICE Real normal_tail(Real x) {
    if constexpr (kDouble) {
      return 0.5 * erfc(x * 0.7071067811865476);
    } else if constexpr (kHalf) {
      // Fitting the logarithm saves a reciprocal. Past 5.6, where float16 ends, it is good to 5e-4.
      return fast_exp2(polynomial(x, -1, -1.1505654, -0.46016303, -0.05255834, 0.007995326,
                                  -0.0008455547, 5.739089e-5, -2.2196432e-6, 3.6913505e-8));
    } else {
      const Real t = reciprocal(polynomial(x, 1, 0.375));
      return bell(x) * t *
             polynomial(t, 0.1496213, 0.14923601, 0.1315307, 0.07486438, 0.05172642, -0.006607704,
                        -0.1325557, 0.10906401, -0.026879476);
    }
  }
};

}  // namespace ck
