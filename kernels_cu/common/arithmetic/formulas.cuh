// The formulas of _blocks/arithmetic/formulas.py. Each has a `value` of up to four operands, and
// its slopes `da` and `db` for the first two. It computes in the compute type of T.
#pragma once
#include "common/arithmetic/elementary.cuh"

namespace ck::formula {

template <class T> struct Operands {
  Compute<T> a, b, c, d;
};

template <class T> CK_DEVICE Compute<T> one() { return as<Compute<T>>(1); }

struct Smooth {
  static constexpr bool kIsPiecewise = false;
};

// Where its slope is 0, so is the gradient, whatever dy holds.
struct Piecewise {
  static constexpr bool kIsPiecewise = true;
};

#define CK_FORMULA(name, expression) \
  static CK_DEVICE Compute<T> name(const Operands<T>& x) { return as<Compute<T>>(expression); }

template <class T> struct Copy {
  CK_FORMULA(value, x.a)
};

template <class T> struct Conjugate {
  CK_FORMULA(value, conjugate(x.a))
};

template <class T> struct Add {
  CK_FORMULA(value, x.a + x.b)
};

template <class T> struct AddFour {
  CK_FORMULA(value, (x.a + x.b) + (x.c + x.d))
};

template <class T> struct Subtract : Smooth {
  CK_FORMULA(value, x.a - x.b)
  CK_FORMULA(db, -1)
};

template <class T> struct Negative : Smooth {
  CK_FORMULA(value, -x.a)
  CK_FORMULA(da, -1)
};

template <class T> struct Multiply : Smooth {
  CK_FORMULA(value, product(x.a, x.b))
  CK_FORMULA(da, x.b)
  CK_FORMULA(db, x.a)
};

template <class T> struct Divide : Smooth {
  CK_FORMULA(value, x.a / x.b)
  CK_FORMULA(da, one<T>() / x.b)
  CK_FORMULA(db, -(x.a / x.b) / x.b)
};

template <class T> struct Power : Smooth {
  CK_FORMULA(value, Functions<T>::power(x.a, x.b))
  CK_FORMULA(da, is_zero(x.b) ? x.b : x.b * value({x.a, x.b - one<T>()}))
  CK_FORMULA(db,
             is_zero(x.a) && real_part(x.b) >= 0 ? x.a : value(x) * Functions<T>::logarithm(x.a))
};

template <class T> struct WholePower : Smooth {
  CK_FORMULA(value, whole_power(x.a, as<int>(x.b)))
  CK_FORMULA(da, is_zero(x.b) ? x.b : x.b * whole_power(x.a, as<int>(x.b) - 1))
};

template <class T> struct Square : Smooth {
  CK_FORMULA(value, x.a * x.a)
  CK_FORMULA(da, x.a + x.a)
};

template <class T> struct Cube : Smooth {
  CK_FORMULA(value, x.a * x.a * x.a)
  CK_FORMULA(da, as<Compute<T>>(3) * x.a * x.a)
};

template <class T> struct Sqrt : Smooth {
  CK_FORMULA(value, Functions<T>::square_root(x.a))
  CK_FORMULA(da, as<Compute<T>>(0.5) / Functions<T>::square_root(x.a))
};

template <class T> struct Exp : Smooth {
  CK_FORMULA(value, Functions<T>::exponential(x.a))
  CK_FORMULA(da, Functions<T>::exponential(x.a))
};

template <class T> struct Expm1 : Exp<T> {
  CK_FORMULA(value, Functions<T>::exp_minus_one(x.a))
};

template <class T> struct Log : Smooth {
  CK_FORMULA(value, Functions<T>::logarithm(x.a))
  CK_FORMULA(da, one<T>() / x.a)
};

template <class T> struct Log1p : Smooth {
  CK_FORMULA(value, Functions<T>::log_one_plus(x.a))
  CK_FORMULA(da, one<T>() / (one<T>() + x.a))
};

template <class T> struct Sin : Smooth {
  CK_FORMULA(value, Functions<T>::sine(x.a))
  CK_FORMULA(da, Functions<T>::cosine(x.a))
};

template <class T> struct Cos : Smooth {
  CK_FORMULA(value, Functions<T>::cosine(x.a))
  CK_FORMULA(da, -Functions<T>::sine(x.a))
};

template <class T> struct Tanh : Smooth {
  CK_FORMULA(value, Functions<T>::hyperbolic_tangent(x.a))

  // 1 - tanh^2 would cancel in the tails.
  static CK_DEVICE Compute<T> da(const Operands<T>& x) {
    const auto e = Functions<T>::exponential(real_part(x.a) < 0 ? x.a + x.a : -(x.a + x.a));
    return as<Compute<T>>(4) * e / ((one<T>() + e) * (one<T>() + e));
  }
};

// These two are not holomorphic. Their slopes are the conjugates of their gradients.
template <class T> struct Absolute : Smooth {
  CK_FORMULA(value, modulus(x.a))
  CK_FORMULA(da, conjugate(sign(x.a)))
};

template <class T> struct Angle : Piecewise {
  CK_FORMULA(value, atan2(imag_part(x.a), real_part(x.a)))
  CK_FORMULA(da, is_zero(x.a) ? x.a : as<Compute<T>>(Complex<float>{0, -1}) / x.a)
};

// Equal operands share the gradient.
template <class T> struct Maximum : Piecewise {
  CK_FORMULA(value, max_or_nan(x.a, x.b))
  CK_FORMULA(da, x.a < x.b ? 0 : x.a == x.b ? 0.5f : 1)
  CK_FORMULA(db, x.b < x.a ? 0 : x.a == x.b ? 0.5f : 1)
};

template <class T> struct Minimum : Piecewise {
  CK_FORMULA(value, -max_or_nan(-x.a, -x.b))
  CK_FORMULA(da, Maximum<T>::db(x))
  CK_FORMULA(db, Maximum<T>::da(x))
};

template <class T> struct Clip : Piecewise {
  CK_FORMULA(value, -max_or_nan(-max_or_nan(x.a, x.b), -x.c))
  CK_FORMULA(da, x.b <= x.a && x.a <= x.c)
};

template <class T> struct Where : Piecewise {
  CK_FORMULA(value, is_zero(x.c) ? x.b : x.a)
  CK_FORMULA(da, !is_zero(x.c))
  CK_FORMULA(db, is_zero(x.c))
};

template <class T> struct Less {
  CK_FORMULA(value, x.a < x.b)
};

template <class T> struct LessEqual {
  CK_FORMULA(value, x.a <= x.b)
};

template <class T> struct Equal {
  CK_FORMULA(value, x.a == x.b)
};

template <class T> struct NotEqual {
  CK_FORMULA(value, !(x.a == x.b))
};

// The slope of a slice's extreme b, which c of its elements share.
template <class T> struct Extreme : Piecewise {
  CK_FORMULA(da, x.a == x.b || x.a != x.a ? reciprocal(x.c) : 0)
};

// The slope of a slice's variance, where b is its mean.
template <class T> struct Variance : Piecewise {
  CK_FORMULA(da, (x.a - x.b) * x.c)
};

#undef CK_FORMULA

}  // namespace ck::formula
