// The two rows of a real matrix that stand for a row b of a complex one: b, and then i b.
//
// A real GEMM then multiplies them by the real and the imaginary part of an element of A.
// A sign of -1 conjugates A or B.
#include "common/elementwise/map.cuh"

namespace ck {

template <class T> struct Expand {
  T a_sign, b_sign;

  template <class At> CK_DEVICE void operator()(At, T* plain, T* turned, const T* b) const {
#pragma unroll
    for (int i = 0; i < At::kReals; i += 2) {
      plain[i] = b[i];
      plain[i + 1] = ieee_mul(b_sign, b[i + 1]);
      turned[i] = ieee_mul(-a_sign, plain[i + 1]);
      turned[i + 1] = ieee_mul(a_sign, plain[i]);
    }
  }
};

template <class T, int kWidth, int kUnroll, int kRank, int kContiguous>
CK_KERNEL expand_complex(T* for_real, T* for_imaginary, const T* b,
                         const Iteration<3, kRank>& iteration, T a_sign, T b_sign) {
  map_elements<2, kWidth, kUnroll, kContiguous>(iteration, Expand<T>{a_sign, b_sign},
                                                output<0>(for_real), output<1>(for_imaginary),
                                                input<2>(b));
}

}  // namespace ck
