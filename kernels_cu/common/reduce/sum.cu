// The sum of each slice, divided by `divisor`: global average pooling, and the gradient of a bias.
// `sums` takes a number for each slice.
#include "common/reduce/reduce_then_apply.cuh"

namespace ck {

template <class Out, class Real = Compute<Out>> struct SliceSum : ReduceOperation {
  using State = SumState<Real>;

  Out* sums;
  Real divisor;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    state.value += sum_of(elements, [](Element<Real> element) { return element.in[0]; });
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    sums[slice] = narrow<Out>(state.value / divisor);
  }
};

template <class T, class Out, class Map, int kMode>
CK_KERNEL sum_slices(const T* x, Compute<T>* partials, Compute<T>* coefficients, Out* sums,
                     const ReduceParams& params, Compute<T> divisor) {
  reduce_then_apply<Map, kMode>(SliceSum<Out>{{}, sums, divisor}, params,
                                ReduceArrays<T>{{x}, {}, partials, nullptr});
}

}  // namespace ck
