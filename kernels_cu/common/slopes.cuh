// What a forward pass keeps of a fused activation, so that the gradient is one multiplication.
#pragma once
#include "common/activations.cuh"

namespace ck {

// A saved slope only scales the terms of a GEMM, so a small absolute error is good enough.
template <class Function, class Real> CK_DEVICE Real rough_slope(const Function& f, Real z) {
  return f.slope(z);
}

template <class T, class Real> CK_DEVICE Real rough_slope(const Gelu<T>& f, Real z) {
  return f.template slope_with<Math<T>>(z);
}

// Half types reuse the value's sigmoid, which halves the special functions in a GEMM's epilogue.
template <class T, class Real> CK_DEVICE Real rough_slope(const GeluTanh<T>& f, Real z) {
  if (sizeof(T) > 2) return f.slope(z);
  const Real gate = sigmoid(z * polynomial(z * z, f.kLinear, f.kCubic));
  const Real rate = finite(z * polynomial(z * z, f.kLinear, 3 * f.kCubic));
  return fma(rate, fma(-gate, gate, gate), gate);
}

// Where the function is flat it is -infinity, since a slope of 0 may also have underflowed.
template <class T, class Function> CK_DEVICE T saved_slope(const Function& f, Compute<T> z) {
  return narrow<T>(f.is_flat(z) ? -infinity<Compute<T>>() : rough_slope(f, z));
}

// Where the function is flat this is 0, even if dy is infinite or NaN.
template <class Real> CK_DEVICE Real through_slope(Real slope, Real dy) {
  return slope == -infinity<Real>() ? 0 : dy * slope;
}

// A relu needs only two bits an element, in the words of a mask.
enum ReluCode { kFlat, kRising, kNan };

template <class Real> CK_DEVICE unsigned relu_code(Real y) {
  return y > 0 ? kRising : y == y ? kFlat : kNan;
}

// Comparing the code with each value would compile to branches.
template <class Real> CK_DEVICE Real through_relu(unsigned code, Real dy) {
  const Real otherwise = code & kNan ? quiet_nan<Real>() : 0;
  return code & kRising ? dy : otherwise;
}

// A word holds the codes of one thread's 16 elements, which are 16-byte vectors a block apart.
template <class T> struct ReluMask {
  static constexpr int kThreads = 128, kWidth = 16 / sizeof(T), kVectors = 16 / kWidth;

  // From the lowest bits on, those of this element and of the rest of its vector.
  template <class Index> static CK_DEVICE unsigned codes_from(const int* words, Index element) {
    const Index vector = element / kWidth;
    const Index word = vector / (kVectors * kThreads) * kThreads + vector % kThreads;
    const int place = vector / kThreads % kVectors * kWidth + element % kWidth;
    return unsigned(load_read_only(words + word)) >> 2 * place;
  }
};

}  // namespace ck
