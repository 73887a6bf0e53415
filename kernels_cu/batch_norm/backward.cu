// The gradients of batch norm, as a reduce-then-apply operation whose slices are channels.
//
// With dz = dy times the activation's derivative, dbias = sum(dz) and dweight = sum(dz * x_hat).
//   inference: dx = weight / std * dz
//   training:  dx = weight / std * (dz - mean(dz) - x_hat * mean(dz * x_hat))
// A residual's gradient is dz itself. Only an activation needs to read the residual.
#include "batch_norm/channels.cuh"

namespace ck {

template <class T, class Function, bool kRandom, bool kTraining, bool kResidual>
struct Gradients : ReduceOperation {
  using Real = Compute<T>;
  enum Input { kX, kDy };
  static constexpr bool kIsLinear = kSame<Function, Identity<T>>;
  static constexpr int kInputs = 2 + (kResidual && !kIsLinear), kOutputs = 1 + kResidual;
  static constexpr bool kApplyUsesState = kTraining;

  struct Constants {
    Normalizer<Real> normalize;
    Real inverse_std;
  };

  struct State {
    Real dbias = 0;
    Real dweight = 0;

    template <class Partials> static CK_DEVICE State merge(const Partials& partials) {
      return {partials.reduce(Plus{}, [](State partial) { return partial.dbias; }),
              partials.reduce(Plus{}, [](State partial) { return partial.dweight; })};
    }
  };

  struct Coefficients {
    Real offset;
    Real slope;
  };

  FusedActivation<Function, kRandom> activation;
  ChannelArrays<T> arrays;
  const Channel<Real>* saved;
  PerChannel<T> dweight, dbias;
  Real eps, count;

  CK_DEVICE Constants load_constants(int64 c) const {
    const Channel<Real> channel = kTraining || saved ? saved[c] : arrays.read(c);
    return {Normalizer<Real>::of(channel, eps), channel.inverse_std(eps)};
  }

  CK_DEVICE Real dz(const Constants& constants, Element<Real, kInputs> element) const {
    if (kIsLinear) return element.in[kDy];
    const Real z = constants.normalize.template z<kResidual>(element);
    return gradient(activation.at(element.offset), z, element.in[kDy]);
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants constants,
                            const Element<Real, kInputs> (&elements)[kCount]) const {
    State chains[2];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real term = dz(constants, elements[i]);
      const Real deviation = elements[i].in[kX] - constants.normalize.mean;
      State& chain = chains[i % 2];
      chain = {chain.dbias + term, fma(term, deviation, chain.dweight)};
    }
    state.dbias += chains[0].dbias + chains[1].dbias;
    state.dweight =
        fma(chains[0].dweight + chains[1].dweight, constants.inverse_std, state.dweight);
  }

  CK_DEVICE Coefficients finalize(Constants constants, State state) const {
    const Real inverse_count = reciprocal(count);
    return {state.dbias * inverse_count, state.dweight * inverse_count * constants.inverse_std};
  }

  CK_DEVICE auto apply(Constants constants, Coefficients coefficients,
                       Element<Real, kInputs> element) const {
    const Real term = dz(constants, element), deviation = element.in[kX] - constants.normalize.mean;
    Pack<Real, kOutputs> results;
    results.values[kOutputs - 1] = term;
    results.values[0] =
        constants.normalize.scale *
        (kTraining ? fma(-deviation, coefficients.slope, term - coefficients.offset) : term);
    return results;
  }

  CK_DEVICE void write_slice(int64 c, State state) const {
    dweight.write(c, state.dweight);
    dbias.write(c, state.dbias);
  }
};

// Without `saved`, inference reads `weight`, `bias`, `mean` and `variance`. Any result may be null,
// but `dresidual` needs `dx`.
template <class T, class Map, int kMode, class Function, bool kRandom, bool kTraining,
          bool kResidual>
CK_KERNEL batch_norm_backward(const T* x, const T* dy, const T* residual, T* dx, T* dresidual,
                              Compute<T>* partials, Compute<T>* coefficients, const void* weight,
                              const void* bias, const void* mean, const void* variance,
                              const Compute<T>* saved, const uint64* seed_pointer, void* dweight,
                              void* dbias, const ReduceParams& params, int wide, Compute<T> eps,
                              Compute<T> count, Compute<T> first, Compute<T> second,
                              Stream stream) {
  const ChannelArrays<T> channels(weight, bias, mean, variance, wide);
  const Gradients<T, Function, kRandom, kTraining, kResidual> operation{
      {},
      {{{first, second}}, stream, seed_pointer},
      channels,
      reinterpret_cast<const Channel<Compute<T>>*>(saved),
      {dweight, channels.weight.is_wide},
      {dbias, channels.bias.is_wide},
      eps,
      count};
  const ReduceArrays<T, 3, 2> arrays{{x, dy, residual}, {dx, dresidual}, partials, coefficients};
  reduce_then_apply<Map, kMode>(operation, params, arrays);
}

}  // namespace ck
