// Binary cross-entropy of logits x and targets t: a softplus(x) + b softplus(-x), where
// a = weight * (1 - t) and b = weight * pos_weight * t. The two terms never cancel.
#include "common/elementwise/map.cuh"
#include "common/math.cuh"
#include "common/reduce/reduce_then_apply.cuh"

namespace ck {

template <class Real> CK_DEVICE Real binary_loss(Real x, Real a, Real b) {
  const Real shared = Math<Real>::log_one_plus(quick_exp(-fabs(x)));
  return times(a, at_least(x, 0) + shared) + times(b, at_least(-x, 0) + shared);
}

template <class Real> CK_DEVICE Real binary_slope(Real x, Real a, Real b) {
  const Real odds = quick_exp(-fabs(x)), likely = reciprocal(1 + odds), unlikely = odds * likely;
  return x > 0 ? a * likely - b * unlikely : a * unlikely - b * likely;
}

template <class Real, bool kGradient, bool kWeight, bool kPosWeight> struct ApplyBinary {
  Real scale;

  template <class At>
  CK_DEVICE void operator()(At, Real* out, const Real* x, const Real* target, const Real* weight,
                            const Real* pos_weight, const Real* dy) const {
#pragma unroll
    for (int i = 0; i < At::kReals; ++i) {
      const Real w = kWeight ? weight[i] : 1, a = w * (1 - target[i]);
      const Real b = w * (kPosWeight ? pos_weight[i] : 1) * target[i];
      out[i] = kGradient ? binary_slope(x[i], a, b) * (dy[i] * scale) : binary_loss(x[i], a, b);
    }
  }
};

// Each element's loss, or its slope times dy * scale. All the types share one compute type.
template <class Out, class T, class Target, class Weight, class PosWeight, class Upstream,
          bool kGradient, bool kWeight, bool kPosWeight, int kWidth, int kUnroll, int kRank,
          int kContiguous>
CK_KERNEL binary_cross_entropy(Out* out, const T* x, const Target* target, const Weight* weight,
                               const PosWeight* pos_weight, const Upstream* dy,
                               const Iteration<6, kRank>& iteration, Compute<T> scale) {
  map_elements<1, kWidth, kUnroll, kContiguous>(
      iteration, ApplyBinary<Compute<T>, kGradient, kWeight, kPosWeight>{scale}, output<0>(out),
      input<1>(x), input<2>(target), input<3, kWeight>(weight), input<4, kPosWeight>(pos_weight),
      input<5, kGradient>(dy));
}

template <class Out, class Real = Compute<Out>> struct BinaryTotal : ReduceOperation {
  static constexpr int kInputs = 2;
  using State = SumState<Real>;

  Out* loss;
  Real divisor;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real, 2> (&elements)[kCount]) const {
    state.value += sum_of(elements, [](Element<Real, 2> e) {
      return binary_loss(e.in[0], e.valid - e.in[1], e.in[1]);
    });
  }

  CK_DEVICE void write_slice(int64, State state) const {
    *loss = narrow<Out>(state.value / divisor);
  }
};

// Without weights, the sum needs no array of the elements' losses.
template <class T, class Map, int kMode, class Out>
CK_KERNEL binary_cross_entropy_total(const T* x, const T* target, Compute<T>* partials,
                                     Compute<T>* coefficients, Out* loss,
                                     const ReduceParams& params, Compute<T> divisor) {
  reduce_then_apply<Map, kMode>(BinaryTotal<Out>{{}, loss, divisor}, params,
                                ReduceArrays<T, 2>{{x, target}, {}, partials, nullptr});
}

}  // namespace ck
