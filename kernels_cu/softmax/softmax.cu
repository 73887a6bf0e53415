// Softmax, log-softmax and their gradients, as reduce-then-apply operations.
#include "common/pass.cuh"
#include "common/reduce/reduce_then_apply.cuh"
#include "common/softmax.cuh"

namespace ck {

enum SoftmaxInput { kX, kDy };

// kGradientAtOutput is given the forward pass's result in the place of x.
template <class Real, int kPass, bool kLog> struct Softmax;

template <class Real, bool kLog> struct Softmax<Real, kValue, kLog> : ReduceOperation {
  static constexpr bool kTakesLogits = true;
  using State = OnlineSoftmax<Real>;

  struct Coefficients {
    Real maximum;
    Real norm;
  };

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    Real logits[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) logits[i] = elements[i].in[kX];
    state.add(logits);
  }

  CK_DEVICE Coefficients finalize(Constants, State state) const {
    return {state.maximum, kLog ? log(state.total) : reciprocal(state.total)};
  }

  CK_DEVICE Real apply(Constants, Coefficients slice, Element<Real> element) const {
    const Real shifted = element.in[kX] - slice.maximum;
    return kLog ? shifted - slice.norm : quick_exp(shifted) * slice.norm;
  }
};

// With probabilities p, dx = p * (dy - delta) where delta = sum(p * dy). For log-softmax, dx = dy -
// p * delta where delta = sum(dy).
template <bool kLog, class Real> CK_DEVICE Real gradient(Real p, Real dy, Real delta) {
  return kLog ? fma(-p, delta, dy) : p * (dy - delta);
}

template <class Real, bool kLog> struct Softmax<Real, kGradient, kLog> : ReduceOperation {
  static constexpr int kInputs = 2;
  static constexpr bool kTakesLogits = true;

  // Softmax's `delta` sums unnormalised weights, so it is rescaled with `total` as the maximum
  // rises.
  struct State : OnlineSoftmax<Real> {
    Real delta = 0;

    template <class Partials> static CK_DEVICE State merge(const Partials& partials) {
      const auto all = OnlineSoftmax<Real>::merge(partials);
      return {all, partials.reduce(Plus{}, [&](State partial) {
                return kLog ? partial.delta : partial.delta * all.weight(partial.maximum);
              })};
    }
  };

  struct Coefficients {
    Real maximum;
    Real norm;
    Real delta;
  };

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    Real weights[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = elements[i].in[kX];
    const Real rescale = state.update_max(reduce(weights, Maximum{}));
    state.exponentiate(weights);
    state.total += reduce(weights, Plus{});
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = (kLog ? 1 : weights[i]) * elements[i].in[kDy];
    state.delta = (kLog ? 1 : rescale) * state.delta + reduce(weights, Plus{});
  }

  CK_DEVICE Coefficients finalize(Constants, State state) const {
    const Real norm = reciprocal(state.total);
    return {state.maximum, norm, kLog ? state.delta : state.delta * norm};
  }

  CK_DEVICE Real apply(Constants, Coefficients slice, Element<Real, kInputs> element) const {
    const Real p = quick_exp(element.in[kX] - slice.maximum) * slice.norm;
    return gradient<kLog>(p, element.in[kDy], slice.delta);
  }
};

template <class Real, bool kLog> struct Softmax<Real, kGradientAtOutput, kLog> : ReduceOperation {
  static constexpr int kInputs = 2;
  using State = SumState<Real>;
  using Coefficients = State;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    state.value += sum_of(
        elements, [](Element<Real, kInputs> e) { return kLog ? e.in[kDy] : e.in[kX] * e.in[kDy]; });
  }

  CK_DEVICE Coefficients finalize(Constants, State state) const { return state; }

  CK_DEVICE Real apply(Constants, Coefficients delta, Element<Real, kInputs> element) const {
    return gradient<kLog>(kLog ? quick_exp(element.in[kX]) : element.in[kX], element.in[kDy],
                          delta.value);
  }
};

template <class T, class Map, int kMode, int kPass, bool kLog>
CK_KERNEL softmax(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* coefficients,
                  const ReduceParams& params) {
  reduce_then_apply<Map, kMode>(Softmax<Compute<T>, kPass, kLog>{}, params,
                                ReduceArrays<T, 2>{{x, dy}, {out}, partials, coefficients});
}

}  // namespace ck
