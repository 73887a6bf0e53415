// Each slice's extreme or variance, with what its gradient needs.
#include "common/reduce/reduce_then_apply.cuh"
#include "common/reduce/welford.cuh"

namespace ck {

// A minimum is the maximum of the negated elements. NaN beats every number.
template <class T, bool kMinimum, class Real = Compute<T>> struct SliceExtreme : ReduceOperation {
  static constexpr bool kTakesLogits = !kMinimum;

  struct State {
    Real maximum = -infinity<Real>();
    Real ties = 0;

    template <class Partials> static CK_DEVICE State merge(const Partials& partials) {
      const Real all = partials.reduce(MaximumOrNan{}, [](State part) { return part.maximum; });
      return {all, partials.reduce(Plus{}, [&](State part) {
                return part.maximum == all || part.maximum != part.maximum ? part.ties : 0;
              })};
    }
  };

  T* extremes;
  Real* ties;

  static CK_DEVICE Real signed_value(Element<Real> element) {
    return !kMinimum ? element.in[0] : element.valid > 0 ? -element.in[0] : -infinity<Real>();
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    Real values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = signed_value(elements[i]);
    const Real maximum = reduce(values, MaximumOrNan{});
    const Real count = sum_of(elements, [&](Element<Real> element) {
      const Real value = signed_value(element);
      return value == maximum || value != value ? element.valid : 0;
    });
    state = PartialStates<1, 2, State>{state, {maximum, count}}.merged();
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    extremes[slice] = narrow<T>(kMinimum ? -state.maximum : state.maximum);
    ties[slice] = state.ties;
  }
};

// `ties` gets how many elements equal each extreme.
template <class T, class Map, int kMode, bool kMinimum>
CK_KERNEL slice_extremes(const T* x, Compute<T>* partials, Compute<T>* coefficients, T* extremes,
                         Compute<T>* ties, const ReduceParams& params) {
  reduce_then_apply<Map, kMode>(SliceExtreme<T, kMinimum>{{}, extremes, ties}, params,
                                ReduceArrays<T>{{x}, {}, partials, nullptr});
}

template <class Real> struct SliceVariance : ReduceOperation {
  using State = Welford<Real>;

  Real* variances;
  Real* means;
  Real root_of_unit;
  Real correction;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    state.add(elements, root_of_unit);
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    variances[slice] = state.m2 / state.count * correction;
    means[slice] = state.mean;
  }
};

// Each variance is multiplied by `correction`.
template <class T, class Map, int kMode>
CK_KERNEL slice_variances(const T* x, Compute<T>* partials, Compute<T>* coefficients,
                          Compute<T>* variances, Compute<T>* means, const ReduceParams& params,
                          Compute<T> root_of_unit, Compute<T> correction) {
  reduce_then_apply<Map, kMode>(
      SliceVariance<Compute<T>>{{}, variances, means, root_of_unit, correction}, params,
      ReduceArrays<T>{{x}, {}, partials, nullptr});
}

}  // namespace ck
