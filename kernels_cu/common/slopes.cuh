// What a forward pass keeps of a fused activation, so that the gradient is one multiplication.
#pragma once
#include "common/types.cuh"

namespace ck {

// The slope at z. Where the function is flat it is -0, which no other slope is stored as.
template <class T, class Function> CK_DEVICE T saved_slope(const Function& f, Compute<T> z) {
  const T slope = narrow<T>(f.slope(z));
  return widen(slope) != 0 ? slope : narrow<T>(f.is_flat(z) ? -0.0f : 0.0f);
}

// Where the function is flat this is 0, even if dy is infinite or NaN.
template <class Real> CK_DEVICE Real through_slope(Real slope, Real dy) {
  return slope == 0 && copysign(Real(1), slope) < 0 ? 0 : dy * slope;
}

// A relu needs only two bits an element, in the words of a mask.
enum ReluCode { kFlat, kRising, kNan };

template <class Real> CK_DEVICE unsigned relu_code(Real y) {
  return y > 0 ? kRising : y == y ? kFlat : kNan;
}

template <class Real> CK_DEVICE Real through_relu(unsigned code, Real dy) {
  return code == kRising ? dy : code == kFlat ? 0 : quiet_nan<Real>();
}

// A word holds the codes of one thread's 16 elements, which are 16-byte vectors a block apart.
template <class T> struct ReluMask {
  static constexpr int kThreads = 128, kWidth = 16 / sizeof(T), kVectors = 16 / kWidth;

  static CK_DEVICE unsigned code_at(const int* words, uint64 element) {
    const uint64 vector = element / kWidth;
    const unsigned word = words[vector / (kVectors * kThreads) * kThreads + vector % kThreads];
    return word >> 2 * (vector / kThreads % kVectors * kWidth + element % kWidth) & 3;
  }
};

}  // namespace ck
