// float32 for tensor cores, which ignore its low 13 bits.
#pragma once
#include "common/types.cuh"

namespace ck {

// Growing a number first makes that a rounding. Unlike adding to its bits, this keeps NaN and
// cannot overflow.
CK_DEVICE unsigned grown(unsigned bits, float share) {
  return __float_as_uint(__fmaf_rz(__uint_as_float(bits), share, __uint_as_float(bits)));
}

// Rounds a number to its high part, and returns the rest.
CK_DEVICE unsigned split_off_low(unsigned& bits) {
  const float whole = __uint_as_float(bits);
  bits = grown(bits, 0x1p-11f) & 0xffffe000;
  return __float_as_uint(whole - __uint_as_float(bits));
}

// An infinite operand has a low part of NaN, and the high parts alone give the right result.
CK_DEVICE bool is_correction(float of_low_parts) { return fabs(of_low_parts) < infinity<float>(); }

CK_DEVICE void add_correction(float& sum, float of_low_parts) {
  if (is_correction(of_low_parts)) sum += of_low_parts;
}

}  // namespace ck
