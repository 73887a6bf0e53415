// The gradients of batch norm, as a reduce-then-apply operation whose slices are channels.
//
// With dz = dy times the activation's derivative, dbias = sum(dz) and dweight = sum(dz * x_hat).
//   inference: dx = weight / std * dz
//   training:  dx = weight / std * (dz - mean(dz) - x_hat * mean(dz * x_hat))
// A residual's gradient is dz itself. Only an activation needs to read the residual, and a
// relu can read kCodes instead.
#include "batch_norm/channels.cuh"
#include "batch_norm/relu_codes.cuh"

namespace ck {

template <class T, class Function, bool kRandom, bool kTraining, bool kResidual, bool kCodes>
struct Gradients : ReduceOperation {
  using Real = Compute<T>;
  enum Input { kX, kDy, kCode };
  static constexpr bool kIsLinear = kSame<Function, Identity<T>>;
  static constexpr int kInputs = 2 + (kResidual && !kIsLinear && !kCodes);
  static constexpr int kParameters = kCodes, kOutputs = 1 + kResidual;
  static constexpr bool kApplyUsesState = kTraining;
  using Unpacked = Element<Real, kInputs + kParameters>;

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
  const uint8* codes;
  PerChannel<T> dweight, dbias;
  Real eps, count;

  CK_DEVICE Constants load_constants(int64 c) const {
    const Channel<Real> channel = kTraining || saved ? saved[c] : arrays.read(c);
    return {Normalizer<Real>::of(channel, eps), channel.inverse_std(eps)};
  }

  // A code travels as the bits of a float. An element that is masked out is flat.
  template <class Map, class ConstantsOf>
  CK_DEVICE void load_parameters(Unpacked (&pack)[Map::kWidth], ConstantsOf) const {
    const auto valid = [](Unpacked element) { return element.valid; };
    const bool is_valid = Map::kRagged ? sum_of(pack, valid) : pack[0].valid;
    const typename Map::Index offset = pack[0].offset;
    const unsigned bits = is_valid ? load_relu_codes<Map::kWidth>(codes, offset) : 0;
#pragma unroll
    for (int i = 0; i < Map::kWidth; ++i) {
      const bool is_neighbours = Map::kRagged && !pack[i].valid;
      pack[i].in[kCode] = __uint_as_float(is_neighbours ? kFlat : bits >> 2 * i & 3);
    }
  }

  CK_DEVICE Real dz(const Constants& constants, Unpacked element) const {
    if (kIsLinear) return element.in[kDy];
    if constexpr (kCodes) return through_relu(__float_as_uint(element.in[kCode]), element.in[kDy]);
    const Real z = constants.normalize.template z<kResidual>(element);
    return gradient(activation.at(element.offset), z, element.in[kDy]);
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants constants,
                            const Unpacked (&elements)[kCount]) const {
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

  CK_DEVICE auto apply(Constants constants, Coefficients coefficients, Unpacked element) const {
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
          bool kResidual, bool kCodes>
CK_KERNEL batch_norm_backward(const T* x, const T* dy, const T* residual, T* dx, T* dresidual,
                              Compute<T>* partials, Compute<T>* coefficients, const void* weight,
                              const void* bias, const void* mean, const void* variance,
                              const Compute<T>* saved, const uint64* seed_pointer,
                              const uint8* codes, void* dweight, void* dbias,
                              const ReduceParams& params, int wide, Compute<T> eps,
                              Compute<T> count, Compute<T> first, Compute<T> second,
                              Stream stream) {
  const ChannelArrays<T> channels(weight, bias, mean, variance, wide);
  const Gradients<T, Function, kRandom, kTraining, kResidual, kCodes> operation{
      {},
      {{{first, second}}, stream, seed_pointer},
      channels,
      reinterpret_cast<const Channel<Compute<T>>*>(saved),
      codes,
      {dweight, channels.weight.is_wide},
      {dbias, channels.bias.is_wide},
      eps,
      count};
  const ReduceArrays<T, 3, 2> arrays{{x, dy, residual}, {dx, dresidual}, partials, coefficients};
  reduce_then_apply<Map, kMode>(operation, params, arrays);
}

}  // namespace ck
