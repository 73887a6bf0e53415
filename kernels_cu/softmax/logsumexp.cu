// The log of the sum of each slice's exponentials, and its gradient. Each reads the slices once.
#include "common/reduce/reduce_then_apply.cuh"
#include "common/softmax.cuh"

namespace ck {

template <class T, class Real = Compute<T>> struct SliceLogSumExp : ReduceOperation {
  static constexpr bool kTakesLogits = true;

  // `peak` tells +inf from NaN, which both make the total NaN.
  struct State : OnlineSoftmax<Real> {
    Real peak = -infinity<Real>();

    template <class Partials> static CK_DEVICE State merge(const Partials& partials) {
      return {OnlineSoftmax<Real>::merge(partials),
              partials.reduce(MaximumOrNan{}, [](State partial) { return partial.peak; })};
    }
  };

  T* y;
  LogSumExp<Real>* saved;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    Real values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = elements[i].in[0];
    state.peak = max_or_nan(state.peak, reduce(values, MaximumOrNan{}));
    state.add(values);
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    const Real log_total = log(state.total);
    const bool is_finite = fabs(state.peak) < infinity<Real>();
    if (y) y[slice] = narrow<T>(is_finite ? state.maximum + log_total : state.peak);
    if (saved) saved[slice] = {state.maximum, log_total};
  }
};

template <class T, class Map, int kMode>
CK_KERNEL logsumexp(const T* x, Compute<T>* partials, Compute<T>* coefficients, T* y,
                    Compute<T>* saved, const ReduceParams& params) {
  const SliceLogSumExp<T> operation{{}, y, reinterpret_cast<LogSumExp<Compute<T>>*>(saved)};
  reduce_then_apply<Map, kMode>(operation, params, ReduceArrays<T>{{x}, {}, partials, nullptr});
}

template <class T, class Real = Compute<T>> struct ScaledSoftmax : ReduceOperation {
  static constexpr bool kApplyUsesState = false;
  using State = SumState<Real>;

  struct Constants {
    LogSumExp<Real> lse;
    Real dy;
  };

  const LogSumExp<Real>* saved;
  const T* dy;

  CK_DEVICE Constants load_constants(int64 slice) const { return {saved[slice], widen(dy[slice])}; }

  CK_DEVICE Real apply(Constants slice, Coefficients, Element<Real> element) const {
    return slice.dy == 0 ? 0 : slice.dy * slice.lse.probability(element.in[0]);
  }
};

// Runs only in the mode kApply.
template <class T, class Map, int kMode, class Upstream>
CK_KERNEL logsumexp_backward(const T* x, T* dx, Compute<T>* partials, Compute<T>* coefficients,
                             const Compute<T>* saved, const Upstream* dy,
                             const ReduceParams& params) {
  const auto slices = reinterpret_cast<const LogSumExp<Compute<T>>*>(saved);
  reduce_then_apply<Map, kMode>(ScaledSoftmax<Upstream>{{}, slices, dy}, params,
                                ReduceArrays<T>{{x}, {dx}, nullptr, nullptr});
}

}  // namespace ck
