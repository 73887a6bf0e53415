// The four float types and the conversions between them.
// The half types are storage only, so no kernel pays for parsing the toolkit's headers.
#pragma once
#include "common/ptx.cuh"

namespace ck {

using uint8 = unsigned char;
using int64 = long long;
using uint64 = unsigned long long;

struct Half {
  unsigned short bits;
};

struct BFloat16 {
  unsigned short bits;
};

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;

CK_DEVICE float widen(Half x) { return half_bits_to_float(x.bits); }
CK_DEVICE float widen(BFloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
CK_DEVICE float widen(float x) { return x; }
CK_DEVICE double widen(double x) { return x; }
CK_DEVICE bool widen(bool x) { return x; }

// The type that arithmetic on T is done in.
template <class T> using Compute = decltype(widen(T{}));

// An element as a load leaves it, in a register of its own. The compiler would pack half types
// in pairs, and wait for their loads to do so.
template <class T> CK_DEVICE auto as_loaded(T x) {
  if constexpr (sizeof(T) == 2) {
    return unsigned(x.bits);
  } else {
    return x;
  }
}

template <class T> using Loaded = decltype(as_loaded(T{}));

template <class T> CK_DEVICE Compute<T> widen_loaded(Loaded<T> x) {
  if constexpr (sizeof(T) == 2) {
    return widen(T{static_cast<unsigned short>(opaque(x))});
  } else {
    return x;
  }
}

#ifndef CK_NATIVE_BFLOAT16
CK_DEVICE unsigned short float_to_bfloat16_bits(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#endif

// Rounds to nearest, ties to even.
template <class T> CK_DEVICE T narrow(Compute<T> x) {
  if constexpr (kSame<T, Half>) {
    return Half{float_to_half_bits(x)};
  } else if constexpr (kSame<T, BFloat16>) {
    return BFloat16{float_to_bfloat16_bits(x)};
  } else {
    return x;
  }
}

template <class T, class Source> CK_DEVICE T rounded_to(Source x) {
  if constexpr (kSame<T, Source>) {
    return x;
  } else {
    return narrow<T>(widen(x));
  }
}

CK_DEVICE double ieee_add(double a, double b) { return a + b; }
CK_DEVICE double ieee_sub(double a, double b) { return a - b; }
CK_DEVICE double ieee_mul(double a, double b) { return a * b; }
CK_DEVICE double ieee_fma(double a, double b, double c) { return fma(a, b, c); }
CK_DEVICE double max_or_nan(double a, double b) { return a > b || a != a ? a : b; }

// Pointer arithmetic in bytes, where a scaled index would cost each access two more instructions.
template <class T> CK_DEVICE T* advance_bytes(T* pointer, int64 bytes) {
  return (T*)((const char*)pointer + bytes);
}

template <class Real> CK_DEVICE Real infinity() { return __uint_as_float(0x7f800000); }

template <class Real> CK_DEVICE Real quiet_nan() { return __uint_as_float(0x7fffffff); }

// Without a conversion, so that it is a constant to the compiler.
template <class T> CK_DEVICE T minus_infinity() {
  if constexpr (sizeof(T) == 2) {
    constexpr unsigned short kBits = kSame<T, Half> ? 0xfc00 : 0xff80;
    return {kBits};
  } else {
    return -infinity<T>();
  }
}

template <class Real> CK_DEVICE Real largest() {
  return kSame<Real, float> ? 3.4028234663852886e38 : 1.7976931348623157e308;
}

}  // namespace ck
