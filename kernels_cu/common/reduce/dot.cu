// The dot product of each slice of `a` with the same slice of `b`.
#include "common/reduce/reduce_then_apply.cuh"

namespace ck {

template <class Out, bool kSkipsZeros, class Real = Compute<Out>> struct Dot : ReduceOperation {
  static constexpr int kInputs = 2;
  using State = SumState<Real>;

  Out* dots;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, 2> (&elements)[kCount]) const {
    state.value += sum_of(elements, [](Element<Real, 2> at) {
      return kSkipsZeros && at.in[1] == 0 ? 0 : ieee_mul(at.in[0], at.in[1]);
    });
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    dots[slice] = narrow<Out>(state.value);
  }
};

// With kSkipsZeros, a 0 in `b` gives 0 whatever `a` holds.
template <class T, class Out, class Map, int kMode, bool kSkipsZeros>
CK_KERNEL dot(const T* a, const T* b, Compute<T>* partials, Compute<T>* coefficients, Out* dots,
              const ReduceParams& params) {
  reduce_then_apply<Map, kMode>(Dot<Out, kSkipsZeros>{{}, dots}, params,
                                ReduceArrays<T, 2>{{a, b}, {}, partials, nullptr});
}

}  // namespace ck
