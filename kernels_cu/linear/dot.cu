// The dot product of each row of `a` with the same row of `b`.
#include "common/reduce/reduce_then_apply.cuh"

namespace ck {

template <class T, class Real = Compute<T>> struct Dot : ReduceOperation {
  static constexpr int kInputs = 2;
  using State = SumState<Real>;

  T* dots;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, 2> (&elements)[kCount]) const {
    const auto product = [](Element<Real, 2> at) { return ieee_mul(at.in[0], at.in[1]); };
    state.value += sum_of(elements, product);
  }

  CK_DEVICE void write_slice(int64 row, State state) const { dots[row] = narrow<T>(state.value); }
};

template <class T, class Map, int kMode>
CK_KERNEL dot(const T* a, const T* b, Compute<T>* partials, Compute<T>* coefficients, T* dots,
              const ReduceParams& params) {
  reduce_then_apply<Map, kMode>(Dot<T>{{}, dots}, params,
                                ReduceArrays<T, 2>{{a, b}, {}, partials, nullptr});
}

}  // namespace ck
