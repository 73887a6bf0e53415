// A complex function or its gradient: out = f(x), or dy * conj(f'(x)).
// Arrays hold pairs of real numbers. common/elementwise/map.cuh says how threads map to them.
#include "common/complex_functions.cuh"
#include "common/elementwise/map.cuh"

namespace ck {

// kWrap first takes Log(exp x), which only moves the imaginary part into (-pi, pi].
template <class Function, class Real, bool kWrap, bool kGradient> struct ApplyComplex {
  Function f;

  template <class At>
  CK_DEVICE void operator()(const At&, Real* out, const Real* dy, const Real* x) const {
#pragma unroll
    for (int i = 0; i < At::kReals; i += 2) {
      Complex<Real> z{x[i], kWrap ? wrap_angle(x[i + 1]) : x[i + 1]};
      z = kGradient ? times_conjugate({dy[i], dy[i + 1]}, f.slope(z)) : f.value(z);
      out[i] = z.re;
      out[i + 1] = z.im;
    }
  }
};

template <class Function, class T, bool kWrap, bool kGradient, int kWidth, int kUnroll, int kRank,
          int kContiguous>
CK_KERNEL complex_function(T* out, const T* x, const T* dy, const Iteration<3, kRank>& iteration,
                           Compute<T> p_re, Compute<T> p_im) {
  const ApplyComplex<Function, Compute<T>, kWrap, kGradient> apply{{{p_re, p_im}}};
  map_elements<2, kWidth, kUnroll, kContiguous>(iteration, apply, output<0>(out),
                                                input<2, kGradient>(dy), input<1>(x));
}

}  // namespace ck
