// The elementwise product, which is a matrix product where K = 1.
#include "common/elementwise/map.cuh"

namespace ck {

struct Scale {
  template <class At, class Real>
  CK_DEVICE void operator()(At, Real* product, const Real* a, const Real* b) const {
#pragma unroll
    for (int i = 0; i < At::kReals; ++i) product[i] = ieee_mul(a[i], b[i]);
  }
};

template <class T, int kWidth, int kUnroll, int kRank, int kContiguous>
CK_KERNEL scale(T* product, const T* a, const T* b, const Iteration<3, kRank>& iteration) {
  map_elements<1, kWidth, kUnroll, kContiguous>(iteration, Scale{}, output<0>(product), input<1>(a),
                                                input<2>(b));
}

}  // namespace ck
