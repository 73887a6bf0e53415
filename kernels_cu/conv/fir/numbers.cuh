// Conversions between any element type and the FIR kernel's real or complex values.
#pragma once
#include "common/complex.cuh"
#include "common/pack.cuh"

namespace ck {

template <class T> constexpr bool kIsComplex = false;
template <class Real> constexpr bool kIsComplex<Complex<Real>> = true;

template <class T> constexpr bool kIsHalf = kSame<T, Half> || kSame<T, BFloat16>;
template <class T>
constexpr bool kIsInteger = !(kIsComplex<T> || kIsHalf<T> || kSame<T, float> || kSame<T, double>);

template <class T> CK_DEVICE auto real_part(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else if constexpr (kIsHalf<T>) {
    return widen(x);
  } else {
    return x;
  }
}

template <class T> CK_DEVICE auto imag_part(T x) {
  if constexpr (kIsComplex<T>) {
    return x.im;
  } else {
    return 0;
  }
}

template <class T> using RealOf = decltype(real_part(T{}));

// A real type takes the real part. An integer type truncates and wraps around, as SciPy does.
template <class To, class From> CK_DEVICE To convert(From x) {
  const auto re = real_part(x);
  if constexpr (kIsComplex<To>) {
    return {RealOf<To>(re), RealOf<To>(imag_part(x))};
  } else if constexpr (kSame<To, bool>) {
    return uint8(int64(re)) != 0;
  } else if constexpr (kIsInteger<To>) {
    return To(re < 0 ? uint64(int64(re)) : uint64(re));
  } else {
    return narrow<To>(re);
  }
}

}  // namespace ck
