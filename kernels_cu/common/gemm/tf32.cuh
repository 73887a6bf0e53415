// float32 for tensor cores, which ignore its low 13 bits.
#pragma once
#include "common/types.cuh"

namespace ck {

// Growing a number first makes that a rounding. Unlike adding to its bits, this keeps NaN and
// cannot overflow.
CK_DEVICE unsigned grown(unsigned bits, float share) {
  return __float_as_uint(__fmaf_ieee_rz(__uint_as_float(bits), share, __uint_as_float(bits)));
}

// 3xTF32 stores low parts scaled up by this, or those of small numbers would underflow
// (Ootomo and Yokota, arXiv 2203.03341). They still stay below the number itself.
constexpr float kLowScale = 0x1p11f;

// Rounds a number to its high part, and returns the rest, scaled.
CK_DEVICE unsigned split_off_low(unsigned& bits) {
  const float whole = __uint_as_float(bits);
  bits = grown(bits, 0x1p-11f) & 0xffffe000;
  return __float_as_uint(ieee_mul(ieee_sub(whole, __uint_as_float(bits)), kLowScale));
}

// An infinite operand has a low part of NaN, and the high parts alone give the right result.
CK_DEVICE void add_correction(float& sum, float of_low_parts) {
  const float corrected = ieee_fma(of_low_parts, 1 / kLowScale, sum);
  if (fabs(of_low_parts) < infinity<float>()) sum = corrected;
}

}  // namespace ck
