// dz = dy times a fused activation's slope, and dbias = the sum of each column of dz, in one pass.
// The slopes were saved by the forward pass: one for each element or, with kMask, a ReluMask.
#include "common/reduce/reduce_then_apply.cuh"
#include "common/slopes.cuh"

namespace ck {

template <class T, class Bias, bool kMask, class Real = Compute<T>>
struct ActivationGradient : ReduceOperation {
  enum Input { kDy, kSlope };
  static constexpr int kInputs = kMask ? 1 : 2;
  static constexpr bool kApplyUsesState = false;
  using State = SumState<Real>;

  const int* mask;
  Bias* dbias;

  CK_DEVICE Real apply(Constants, Coefficients, Element<Real, kInputs> element) const {
    if constexpr (kMask) {
      const unsigned code = element.valid > 0 ? ReluMask<T>::code_at(mask, element.offset) : 0;
      return through_relu(code, element.in[kDy]);
    } else {
      return through_slope(element.in[kSlope], element.in[kDy]);
    }
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    state.value += sum_of(elements, [&](Element<Real, kInputs> at) { return apply({}, {}, at); });
  }

  CK_DEVICE void write_slice(int64 column, State state) const {
    dbias[column] = narrow<Bias>(state.value);
  }
};

template <class T, class Bias, class Map, int kMode, bool kMask>
CK_KERNEL activation_gradient(const T* dy, const T* slopes, T* dz, Compute<T>* partials,
                              Compute<T>* coefficients, const int* mask, Bias* dbias,
                              const ReduceParams& params) {
  reduce_then_apply<Map, kMode>(ActivationGradient<T, Bias, kMask>{{}, mask, dbias}, params,
                                ReduceArrays<T, 2>{{dy, slopes}, {dz}, partials, coefficients});
}

}  // namespace ck
