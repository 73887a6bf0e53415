// Layer, RMS, group and instance norm, as one reduce-then-apply operation.
#include "common/fused_activation.cuh"
#include "common/reduce/reduce_then_apply.cuh"
#include "common/reduce/welford.cuh"
#include "norm/affine.cuh"
#include "norm/statistics.cuh"

namespace ck {

// With kGiven the statistics are read, and nothing is reduced.
template <class Real, class Affine, class Activation, bool kCentered, bool kGiven>
struct Normalize : ReduceOperation {
  enum Value { kX, kWeight, kBias };
  static constexpr int kParameters = 2;
  static constexpr bool kUsesPosition = !Affine::kIsPerSlice, kApplyUsesState = !kGiven;
  using State = Welford<Real>;
  using Coefficients = Statistics<Real>;

  struct Constants {
    typename Affine::Constants affine;
    Statistics<Real> given;
  };

  Affine affine;
  Activation activation;
  Statistics<Real>* statistics;
  Real eps, count, root_of_unit;

  CK_DEVICE Constants load_constants(int64 slice) const {
    Constants constants{affine.load_constants(slice), {0, 0}};
    if constexpr (kGiven) constants.given = statistics[affine.group_of(slice)];
    return constants;
  }

  template <class Map, class Elements, class ConstantsOf>
  CK_DEVICE void load_parameters(Elements& pack, ConstantsOf constants_of) const {
    affine.template load<Map>(pack, [&](int i) { return constants_of(i).affine; });
  }

  template <class Elements>
  CK_DEVICE void accumulate(State& state, Constants, const Elements& elements) const {
    state.add(elements, root_of_unit);
  }

  CK_DEVICE Coefficients finalize(Constants, State state) const {
    const Real variance = state.m2 * reciprocal(count * root_of_unit * root_of_unit);
    if (kCentered) return {state.mean, inverse_std_of(variance, eps)};
    return {0, inverse_std_of(fma(state.mean, state.mean, variance), eps)};
  }

  CK_DEVICE Real apply(Constants constants, Coefficients found, Element<Real, 3> element) const {
    const Real x_hat = (kGiven ? constants.given : found).x_hat(element);
    return activation.at(element.offset).value(fma(x_hat, element.in[kWeight], element.in[kBias]));
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    if (statistics) statistics[slice] = finalize({}, state);
  }
};

template <class T, class Param, class Map, int kMode, int kAffine, class Function, bool kRandom,
          bool kCentered, bool kGiven>
CK_KERNEL norm(const T* x, T* y, Compute<T>* partials, Compute<T>* coefficients,
               const Param* weight, const Param* bias, Compute<T>* statistics,
               const uint64* seed_pointer, const ReduceParams& params, const ChannelShape& shape,
               Compute<T> eps, Compute<T> count, Compute<T> root_of_unit, Compute<T> first,
               Compute<T> second, Stream stream) {
  using Real = Compute<T>;
  using Activation = FusedActivation<Function, kRandom>;
  const Normalize<Real, Affine<Param, kAffine>, Activation, kCentered, kGiven> operation{
      {},
      {weight, bias, shape},
      {{{first, second}}, stream, seed_pointer},
      reinterpret_cast<Statistics<Real>*>(statistics),
      eps,
      count,
      root_of_unit};
  reduce_then_apply<Map, kMode>(operation, params,
                                ReduceArrays<T>{{x}, {y}, partials, coefficients});
}

}  // namespace ck
