// Rounding float32 to TF32, and splitting it for 3xTF32. Tensor cores ignore its low 13 bits.
#pragma once
#include "common/types.cuh"

namespace ck {

// x * (1 + fraction), which turns the truncation that follows into rounding. Unlike adding to the
// bits, this keeps NaN and cannot overflow.
CK_DEVICE unsigned add_rounding_bias(unsigned bits, float fraction) {
  return __float_as_uint(__fmaf_ieee_rz(__uint_as_float(bits), fraction, __uint_as_float(bits)));
}

// Rounds `bits` to its big part, and returns the small part.
CK_DEVICE unsigned split_tf32(unsigned& bits) {
  const float whole = __uint_as_float(bits);
  bits = add_rounding_bias(bits, 0x1p-11f) & 0xffffe000;
  return __float_as_uint(ieee_sub(whole, __uint_as_float(bits)));
}

// 3xTF32 scales small parts up by this, or those of tiny numbers would underflow
// (Ootomo and Yokota, arXiv 2203.03341). They still stay below the number itself.
constexpr float kSmallPartScale = 0x1p11f;

// split_tf32, with the small part scaled.
CK_DEVICE unsigned split_3xtf32(unsigned& bits) {
  return __float_as_uint(ieee_mul(__uint_as_float(split_tf32(bits)), kSmallPartScale));
}

// Adds the sum of big x small products. An infinite operand has a small part of NaN, and the big
// parts alone then give the right result.
CK_DEVICE void add_correction(float& sum, float correction) {
  const float corrected = ieee_fma(correction, 1 / kSmallPartScale, sum);
  if (fabs(correction) < infinity<float>()) sum = corrected;
}

}  // namespace ck
