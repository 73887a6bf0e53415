// Batch norm, as a reduce-then-apply operation whose slices are channels.
// Training updates `mean` and `variance`, which must overlap no other array. Inference reads them.
#include "batch_norm/channels.cuh"
#include "batch_norm/relu_codes.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Activation, bool kResidual, bool kCodes, class Real = Compute<T>>
struct Training : ReduceOperation {
  static constexpr int kInputs = 1 + kResidual;
  using State = Welford<Real>;
  using Coefficients = Normalizer<Real>;

  struct Constants {
    Real weight;
    Real bias;
  };

  Activation activation;
  ChannelArrays<T> arrays;
  Channel<Real>* saved;
  uint8* codes;
  Real eps, momentum, count, root_of_unit;

  CK_DEVICE Constants load_constants(int64 c) const {
    return {arrays.weight.read(c, 1), arrays.bias.read(c)};
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    state.add(elements, root_of_unit);
  }

  CK_DEVICE Real scaled(Real values) const { return values * root_of_unit * root_of_unit; }

  CK_DEVICE Channel<Real> channel(Constants constants, State state) const {
    return {constants.weight, constants.bias, state.mean, state.m2 * reciprocal(scaled(count))};
  }

  CK_DEVICE Coefficients finalize(Constants constants, State state) const {
    return Coefficients::of(channel(constants, state), eps);
  }

  CK_DEVICE Real apply(Constants, Coefficients normalize, Element<Real, kInputs> element) const {
    return activation.at(element.offset).value(normalize.template z<kResidual>(element));
  }

  template <class Index, int kWidth>
  CK_DEVICE void observe(Index offset, const Real (&y)[kWidth]) const {
    if constexpr (kCodes) store_relu_codes(codes, offset, y);
  }

  CK_DEVICE void write_slice(int64 c, State state) const {
    const Real mean = arrays.mean.read(c), variance = arrays.variance.read(c);
    saved[c] = channel(load_constants(c), state);
    arrays.mean.write(c, (1 - momentum) * mean + momentum * state.mean);
    const Real unbiased = state.m2 / scaled(count - 1);
    arrays.variance.write(c, (1 - momentum) * variance + momentum * unbiased);
  }
};

template <class T, class Activation, bool kResidual, class Real = Compute<T>>
struct Inference : ReduceOperation {
  static constexpr int kInputs = 1 + kResidual;
  static constexpr bool kApplyUsesState = false;
  using State = SumState<Real>;
  using Constants = Normalizer<Real>;

  Activation activation;
  ChannelArrays<T> arrays;
  Real eps;

  CK_DEVICE Constants load_constants(int64 c) const { return Constants::of(arrays.read(c), eps); }

  CK_DEVICE Real apply(Constants normalize, Coefficients, Element<Real, kInputs> element) const {
    return activation.at(element.offset).value(normalize.template z<kResidual>(element));
  }
};

// Inference runs only in the mode kApply, and its `saved` may be null. With kCodes, training
// also writes those of its relu.
template <class T, class Map, int kMode, class Function, bool kRandom, bool kTraining,
          bool kResidual, bool kCodes>
CK_KERNEL batch_norm(const T* x, const T* residual, T* out, Compute<T>* partials,
                     Compute<T>* coefficients, const void* weight, const void* bias, void* mean,
                     void* variance, Compute<T>* saved, const uint64* seed_pointer, uint8* codes,
                     const ReduceParams& params, int wide, Compute<T> eps, Compute<T> momentum,
                     Compute<T> count, Compute<T> root_of_unit, int64 channel_count,
                     Compute<T> first, Compute<T> second, Stream stream, VirtualBlock vblock) {
  using Activation = FusedActivation<Function, kRandom>;
  const Activation activation{{{first, second}}, stream, seed_pointer};
  const ChannelArrays<T> channels(weight, bias, mean, variance, wide);
  const ReduceArrays<T, 2> arrays{{x, residual}, {out}, partials, coefficients};
  const auto records = reinterpret_cast<Channel<Compute<T>>*>(saved);
  if constexpr (kTraining) {
    const Training<T, Activation, kResidual, kCodes> operation{
        {}, activation, channels, records, codes, eps, momentum, count, root_of_unit};
    reduce_then_apply<Map, kMode>(operation, params, arrays);
  } else {
#pragma unroll 1
    for (int64 c = global_thread(vblock); saved && c < channel_count; c += grid_threads(vblock)) {
      records[c] = channels.read(c);
    }
    const Inference<T, Activation, kResidual> operation{{}, activation, channels, eps};
    reduce_then_apply<Map, kMode>(operation, params, arrays);
  }
}

}  // namespace ck
