// dweight and dbias of layer or RMS norm as a reduction of their own, for slices that are too long
// for the persistent modes. Here a slice is one of the norm's positions, and the other way round.
#include "common/reduce/reduce_then_apply.cuh"
#include "norm/gradient_sums.cuh"
#include "norm/statistics.cuh"

namespace ck {

template <class Real> struct ParameterSums : ReduceOperation {
  enum Input { kX, kDy };
  static constexpr int kInputs = 2;
  static constexpr bool kUsesPosition = true;
  using State = GradientSums<Real>;

  const Statistics<Real>* statistics;
  ChannelSums<Real> sums;
  const Divisor& positions;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    State chain;
#pragma unroll
    for (const auto& element : elements) {
      chain.add(element.in[kDy], statistics[element.position].x_hat(element));
    }
    state = PartialStates<1, 2, State>{state, chain}.merged();
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    sums.store(slice, positions, state);
  }
};

template <class T, class Map, int kMode>
CK_KERNEL norm_parameter_sums(const T* x, const T* dy, Compute<T>* partials,
                              Compute<T>* coefficients, const Compute<T>* statistics,
                              Compute<T>* sums, const ReduceParams& params, SumsShape sums_shape,
                              const Divisor& positions) {
  using Real = Compute<T>;
  const ParameterSums<Real> operation{
      {}, reinterpret_cast<const Statistics<Real>*>(statistics), {sums, sums_shape}, positions};
  reduce_then_apply<Map, kMode>(operation, params,
                                ReduceArrays<T, 2>{{x, dy}, {}, partials, nullptr});
}

}  // namespace ck
