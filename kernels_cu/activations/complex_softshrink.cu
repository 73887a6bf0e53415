// softshrink of complex numbers, z * max(1 - lambd / |z|, 0), or its gradient. Arrays hold pairs.
#include "common/complex.cuh"
#include "common/elementwise/map.cuh"

namespace ck {

template <class Real, bool kGradient> struct ShrinkModulus {
  Real lambd;

  CK_DEVICE Complex<Real> apply(Complex<Real> z, Complex<Real> dy) const {
    if (is_nan(z)) return not_a_number<Real>();
    // Scaled by its larger part, so that the modulus neither overflows nor underflows.
    const Real larger = larger_part(z);
    if (larger == 0) return {0, 0};
    if (larger == infinity<Real>()) return kGradient ? dy : z;
    const Complex<Real> scaled{z.re / larger, z.im / larger};
    const Real length = sqrt(fma(scaled.re, scaled.re, scaled.im * scaled.im));
    const Real share = lambd / length / larger;
    if (share >= 1) return {0, 0};
    if (!kGradient) return z * (1 - share);
    // Along z the slope is 1, and across it 1 - share.
    const Complex<Real> unit = scaled * (1 / length);
    const Real across = share * (unit.re * dy.im - unit.im * dy.re);
    return {dy.re + across * unit.im, dy.im - across * unit.re};
  }

  template <class At>
  CK_DEVICE void operator()(const At&, Real* out, const Real* dy, const Real* x) const {
#pragma unroll
    for (int i = 0; i < At::kReals; i += 2) {
      const Complex<Real> result = apply({x[i], x[i + 1]}, {dy[i], dy[i + 1]});
      out[i] = result.re;
      out[i + 1] = result.im;
    }
  }
};

template <class T, bool kGradient, int kWidth, int kUnroll, int kRank, int kContiguous>
CK_KERNEL complex_softshrink(T* out, const T* x, const T* dy, const Iteration<3, kRank>& iteration,
                             Compute<T> lambd) {
  map_elements<2, kWidth, kUnroll, kContiguous>(iteration, ShrinkModulus<T, kGradient>{lambd},
                                                output<0>(out), input<2, kGradient>(dy),
                                                input<1>(x));
}

}  // namespace ck
