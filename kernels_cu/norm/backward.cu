// The gradients of the norms, as one reduce-then-apply operation.
//
// With dz = dy times the activation's slope, and g = dz * weight:
//   dx = inverse_std * (g - mean(g) - x_hat * mean(g * x_hat))      RMS norm has no mean(g).
//   dweight = sum(dz * x_hat) and dbias = sum(dz), across slices.
// The last two are summed by position in the persistent modes. Where a slice is a channel, they
// follow from its own sums. With kAdds, another term of the gradient is added to dx.
#include "common/fused_activation.cuh"
#include "common/reduce/reduce_then_apply.cuh"
#include "norm/affine.cuh"
#include "norm/gradient_sums.cuh"
#include "norm/statistics.cuh"

namespace ck {

template <class T, class Affine, class Function, bool kRandom, bool kCentered, bool kAdds>
struct NormGradients : ReduceOperation {
  using Real = Compute<T>;
  static constexpr int kInputs = 2 + kAdds, kParameters = 2, kPositionSums = 1 + kCentered;
  enum Value { kX, kDy, kAddend, kWeight = kInputs, kBias };
  using Unpacked = Element<Real, kInputs + kParameters>;
  static constexpr bool kUsesPosition = !Affine::kIsPerSlice;
  // A weight that the slice shares is left out of the State, and is in the Coefficients.
  using State = GradientSums<Real>;
  using Coefficients = GradientSums<Real>;

  struct Constants {
    typename Affine::Constants affine;
    Statistics<Real> statistics;
  };

  Affine affine;
  FusedActivation<Function, kRandom> activation;
  const Statistics<Real>* statistics;
  ChannelSums<Real> channel_sums;
  Real inverse_count;

  CK_DEVICE Constants load_constants(int64 slice) const {
    return {affine.load_constants(slice), statistics[affine.group_of(slice)]};
  }

  template <class Map, class Elements, class ConstantsOf>
  CK_DEVICE void load_parameters(Elements& pack, ConstantsOf constants_of) const {
    affine.template load<Map>(pack, [&](int i) { return constants_of(i).affine; });
  }

  CK_DEVICE Real dz(Real x_hat, const Unpacked& element) const {
    if (kSame<Function, Identity<T>>) return element.in[kDy];
    const Real z = fma(x_hat, element.in[kWeight], element.in[kBias]);
    return gradient(activation.at(element.offset), z, element.in[kDy]);
  }

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants constants,
                            const Unpacked (&elements)[kCount]) const {
    State chains[2];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real x_hat = constants.statistics.x_hat(elements[i]), term = dz(x_hat, elements[i]);
      const Real weighted = elements[i].valid > 0 ? term * elements[i].in[kWeight] : 0;
      chains[i % 2].add(Affine::kIsPerSlice ? term : weighted, x_hat);
    }
    state = PartialStates<1, 3, State>{state, chains[0], chains[1]}.merged();
  }

  CK_DEVICE void add_position_terms(Real (&sums)[kPositionSums], Constants constants,
                                    const Unpacked& element) const {
    sums[0] = fma(element.in[kDy], constants.statistics.x_hat(element), sums[0]);
    if constexpr (kCentered) sums[1] += element.in[kDy];
  }

  CK_DEVICE Coefficients finalize(Constants constants, State state) const {
    const Real factor = (Affine::kIsPerSlice ? constants.affine.weight : 1) * inverse_count;
    return {kCentered ? state.plain * factor : 0, state.times_x_hat * factor};
  }

  CK_DEVICE Real apply(Constants constants, Coefficients means, Unpacked element) const {
    const Real x_hat = constants.statistics.x_hat(element);
    const Real centered = dz(x_hat, element) * element.in[kWeight] - means.plain;
    const Real dx = constants.statistics.inverse_std * fma(-x_hat, means.times_x_hat, centered);
    return kAdds ? dx + element.in[kAddend] : dx;
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    if constexpr (Affine::kIsPerSlice) channel_sums.store(slice, affine.shape.channels, state);
  }
};

// `channel_sums` may be null. Where nothing is reduced, `means` has each slice's Coefficients.
template <class T, class Param, class Map, int kMode, int kAffine, class Function, bool kRandom,
          bool kCentered, bool kAdds>
CK_KERNEL norm_backward(const T* x, const T* dy, const T* addend, T* dx, Compute<T>* partials,
                        Compute<T>* coefficients, const Param* weight, const Param* bias,
                        const Compute<T>* statistics, const uint64* seed_pointer,
                        Compute<T>* channel_sums, const Compute<T>* means,
                        const ReduceParams& params, const ChannelShape& shape, SumsShape sums_shape,
                        Compute<T> count, Compute<T> first, Compute<T> second, Stream stream) {
  using Real = Compute<T>;
  const NormGradients<T, Affine<Param, kAffine>, Function, kRandom, kCentered, kAdds> operation{
      {},
      {weight, bias, shape},
      {{{first, second}}, stream, seed_pointer},
      reinterpret_cast<const Statistics<Real>*>(statistics),
      {channel_sums, sums_shape},
      1 / count};
  if (means) coefficients = const_cast<Real*>(means);
  reduce_then_apply<Map, kMode>(operation, params,
                                ReduceArrays<T, 3>{{x, dy, addend}, {dx}, partials, coefficients});
}

}  // namespace ck
