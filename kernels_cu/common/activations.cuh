// Each activation as a functor, for any kernel to apply to values of the compute type.
//
// T is the type that results are stored in, and sets how exact the formulas are. `first` and
// `second` are the parameters, in the order of the Python function. `value` and `slope` take x, and
// `slope_at_output` takes y. They return NaN for NaN and the limit at infinity.
// At a kink the slope is PyTorch's. `is_flat` says that x lies where the function is constant.
#pragma once
#include "common/math.cuh"

namespace ck {

#define CK_ACTIVATION(Name) \
  template <class T, class Real = Compute<T>, class M = Math<T>> struct Name : Parameters<Real>

template <class Real> struct Parameters {
  Real first;
  Real second;

  // Takes an element's random number, from [0, 1).
  CK_DEVICE void draw(Real u) { first = fma(u, second - first, first); }
  CK_DEVICE bool is_flat(Real x) const { return false; }
};

// Where the function is constant this is 0, even if dy is infinite or NaN.
template <class Function, class Real> CK_DEVICE Real gradient(const Function& f, Real x, Real dy) {
  return f.is_flat(x) ? 0 : dy * f.slope(x);
}

// Those functions that have a `slope_at_output` are flat at the same y as x.
template <class Function, class Real>
CK_DEVICE Real gradient_at_output(const Function& f, Real y, Real dy) {
  return f.is_flat(y) ? 0 : dy * f.slope_at_output(y);
}

// A slope that does not depend on x through arithmetic, and so must be told of a NaN.
template <class Real>
CK_DEVICE Real step(Real x, bool condition, decltype(+x) if_true, decltype(+x) if_false) {
  return condition ? if_true : x == x ? if_false : x;
}

// For a factor whose NaN arrives by another way, and whose partner is 0 at infinity.
template <class Real> CK_DEVICE Real finite(Real x) {
  return fmin(fmax(x, -largest<Real>()), largest<Real>());
}

template <class Real> CK_DEVICE Real sigmoid_slope(Real x) {
  const Real e = quick_exp(-fabs(x)), r = reciprocal(1 + e);
  return e * r * r;
}

// The slope of x * sigmoid(w), given w and x * dw/dx.
template <class Real> CK_DEVICE Real gated_slope(Real w, Real x_dw) {
  const Real e = quick_exp(-fabs(w)), high = reciprocal(1 + e), low = e * high;
  return (w < 0 ? low : high) * fma(x_dw, w < 0 ? high : low, Real(1));
}

CK_ACTIVATION(Identity) {
  CK_DEVICE Real value(Real x) const { return x; }
  CK_DEVICE Real slope(Real x) const { return step(x, false, 1, 1); }
};

CK_ACTIVATION(Relu) {
  CK_DEVICE Real value(Real x) const { return at_least(x, 0); }
  CK_DEVICE Real slope(Real x) const { return step(x, x > 0, 1, 0); }
  CK_DEVICE Real slope_at_output(Real y) const { return slope(y); }
  CK_DEVICE bool is_flat(Real x) const { return x <= 0; }
};

CK_ACTIVATION(LeakyRelu) {
  CK_DEVICE Real value(Real x) const {
    const Real factor = x < 0 ? this->first : 1;
    return factor == 0 ? factor : factor * x;
  }
  CK_DEVICE Real slope(Real x) const { return step(x, x > 0, 1, this->first); }
  CK_DEVICE bool is_flat(Real x) const { return x <= 0 && this->first == 0; }
};

CK_ACTIVATION(Trelu) {
  CK_DEVICE Real value(Real x) const { return x <= this->first ? 0 : x; }
  CK_DEVICE Real slope(Real x) const { return step(x, x > this->first, 1, 0); }
  CK_DEVICE bool is_flat(Real x) const { return x <= this->first; }
};

CK_ACTIVATION(Hardtanh) {
  CK_DEVICE Real value(Real x) const { return clip(x, this->first, this->second); }
  CK_DEVICE Real slope(Real x) const { return step(x, this->first < x && x < this->second, 1, 0); }
  CK_DEVICE bool is_flat(Real x) const { return x <= this->first || x >= this->second; }
};

CK_ACTIVATION(Hardsigmoid) {
  CK_DEVICE Real value(Real x) const { return clip(times(this->first, x), -0.5, 0.5) + Real(0.5); }
  CK_DEVICE Real slope(Real x) const {
    return step(x, fabs(this->first * x) < Real(0.5), this->first, 0);
  }
  CK_DEVICE bool is_flat(Real x) const { return slope(x) == 0; }
};

CK_ACTIVATION(Hardswish) {
  CK_DEVICE Real value(Real x) const {
    x = at_least(x, -3);
    return x * (fmin(x + 3, Real(6)) * Real(1.0 / 6));
  }
  CK_DEVICE Real slope(Real x) const {
    return x <= -3 ? 0 : x >= 3 ? 1 : (x + Real(1.5)) * Real(1.0 / 3);
  }
  CK_DEVICE bool is_flat(Real x) const { return x <= -3; }
};

CK_ACTIVATION(Softshrink) {
  CK_DEVICE Real value(Real x) const { return copysign(at_least(fabs(x) - this->first, 0), x); }
  CK_DEVICE Real slope(Real x) const { return step(x, fabs(x) > this->first, 1, 0); }
  CK_DEVICE bool is_flat(Real x) const { return fabs(x) <= this->first; }
};

CK_ACTIVATION(Selu) {
  CK_DEVICE Real depth() const { return this->first * this->second; }
  CK_DEVICE Real value(Real x) const {
    const Real below = depth() * M::exp_minus_one(x);
    return x > 0 ? this->second * x : below;
  }
  CK_DEVICE Real slope(Real x) const {
    const Real below = depth() * quick_exp(x);
    return x > 0 ? this->second : below;
  }
  CK_DEVICE Real slope_at_output(Real y) const { return y > 0 ? this->second : y + depth(); }
  CK_DEVICE bool is_flat(Real x) const { return x <= 0 && this->first == 0; }
};

// `second` is 1 / first.
CK_ACTIVATION(Celu) {
  CK_DEVICE Real value(Real x) const {
    const Real below = this->first * M::exp_minus_one(x * this->second);
    return x > 0 ? x : below;
  }
  CK_DEVICE Real slope(Real x) const { return quick_exp(at_most(x, 0) * this->second); }
};

CK_ACTIVATION(Sigmoid) {
  CK_DEVICE Real value(Real x) const { return sigmoid(x); }
  CK_DEVICE Real slope(Real x) const { return sigmoid_slope(x); }
  CK_DEVICE Real slope_at_output(Real y) const { return y * (1 - y); }
};

CK_ACTIVATION(Softplus) {
  CK_DEVICE Real value(Real x) const {
    return fmax(x, Real(0)) + M::log_one_plus(quick_exp(-fabs(x)));
  }
  CK_DEVICE Real slope(Real x) const { return sigmoid(x); }
};

CK_ACTIVATION(Logsigmoid) {
  CK_DEVICE Real value(Real x) const { return -Softplus<T>{}.value(-x); }
  CK_DEVICE Real slope(Real x) const { return sigmoid(-x); }
};

CK_ACTIVATION(Softsign) {
  CK_DEVICE Real value(Real x) const {
    // From here on the result rounds to 1, and the reciprocal is still a normal number.
    const Real size = at_most(fabs(x), 0x1p60);
    return copysign(size * reciprocal(1 + size), x);
  }
  CK_DEVICE Real slope(Real x) const {
    const Real r = reciprocal(1 + fabs(x));
    return r * r;
  }
};

CK_ACTIVATION(Tanh) {
  CK_DEVICE Real value(Real x) const { return M::hyperbolic_tangent(x); }
  CK_DEVICE Real slope(Real x) const { return 4 * sigmoid_slope(2 * x); }
  CK_DEVICE Real slope_at_output(Real y) const { return (1 - y) * (1 + y); }
};

CK_ACTIVATION(Lisht) {
  CK_DEVICE Real value(Real x) const { return x * M::hyperbolic_tangent(x); }
  CK_DEVICE Real slope(Real x) const {
    return fma(finite(x), Tanh<T>{}.slope(x), M::hyperbolic_tangent(x));
  }
};

CK_ACTIVATION(Logcosh) {
  CK_DEVICE Real value(Real x) const {
    const Real size = fabs(x), near = M::small_log_cosh(size);
    const Real far = size - Real(0.6931471805599453) + M::log_one_plus(quick_exp(-2 * size));
    return size < 1 ? near : far;
  }
  CK_DEVICE Real slope(Real x) const { return M::hyperbolic_tangent(x); }
};

CK_ACTIVATION(Tanhshrink) {
  CK_DEVICE Real value(Real x) const {
    const Real size = fabs(x), near = M::small_x_minus_tanh(size);
    const Real far = fma(Real(2), sigmoid(-2 * size), size - 1);
    return copysign(size < 1 ? near : far, x);
  }
  CK_DEVICE Real slope(Real x) const {
    const Real t = M::hyperbolic_tangent(x);
    return t * t;
  }
};

CK_ACTIVATION(Silu) {
  CK_DEVICE Real value(Real x) const { return fmax(x, -largest<Real>()) * sigmoid(x); }
  CK_DEVICE Real slope(Real x) const { return gated_slope(x, finite(x)); }
};

// tanh(softplus x) = n / (n + 2), where n = e^x (e^x + 2). It rounds to 1 from x = 20 on.
CK_ACTIVATION(Mish) {
  CK_DEVICE Real value(Real x) const {
    const Real e = quick_exp(x), n = e * (e + 2);
    const Real below = fmax(x, -largest<Real>()) * (n * reciprocal(n + 2));
    return x > 20 ? x : below;
  }
  CK_DEVICE Real slope(Real x) const {
    const Real e = quick_exp(x), n = e * (e + 2), r = reciprocal(n + 2);
    const Real below = r * fma(fmax(x, -largest<Real>()), 4 * fma(e, e, e) * r, n);
    return x > 20 ? 1 : below;
  }
};

CK_ACTIVATION(Gelu) {
  CK_DEVICE Real value(Real x) const {
    const Real size = fmin(fabs(x), Real(M::kTailEnd));
    return fma(-size, M::normal_tail(size), at_least(x, 0));
  }
  // The two terms cancel near -0.75, which the half types' formula is too coarse for.
  CK_DEVICE Real slope(Real x) const { return slope_with<Math<Real>>(x); }
  // With M, this shares most of its work with `value`.
  template <class Precision> CK_DEVICE Real slope_with(Real x) const {
    const Real size = fmin(fabs(x), Real(M::kTailEnd)), tail = Precision::normal_tail(size);
    const Real below = fma(size * Real(-0.3989422804014327), M::bell(size), tail);
    return step(x, x < 0, below, 1 - below);
  }
};

// (1 + tanh u) / 2 = sigmoid(2u), which keeps its accuracy for negative x.
CK_ACTIVATION(GeluTanh) {
  static constexpr double kLinear = 1.5957691216057308, kCubic = 0.044715 * kLinear;
  CK_DEVICE Real value(Real x) const {
    return fmax(x, -largest<Real>()) * sigmoid(x * polynomial(x * x, kLinear, kCubic));
  }
  CK_DEVICE Real slope(Real x) const {
    const Real square = fmin(x * x, Real(1600));
    return gated_slope(x * polynomial(square, kLinear, kCubic),
                       finite(x * polynomial(square, kLinear, 3 * kCubic)));
  }
};

#undef CK_ACTIVATION

}  // namespace ck
