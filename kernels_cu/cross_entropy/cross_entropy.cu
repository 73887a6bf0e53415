// Cross-entropy of logits and class indices, as reduce-then-apply operations.
//
// A slice is the logits of one label. The forward pass reads them once and saves their log-sum-exp,
// from which the backward pass makes the gradient in one more read. No probability is ever written.
#include "common/reduce/reduce_then_apply.cuh"
#include "common/softmax.cuh"

namespace ck {

// One is saved for each label. One more follows, whose first field counts the labels not ignored.
template <class Real> struct LogSumExp {
  Real maximum;
  Real log_total;
};

// The logits are (outer, classes, inner), and the labels (outer, inner).
struct Classes {
  int64 count;
  int64 ignored;
  Divisor inner;
};

// Sentinels for a label's offset, and for an ignored label's loss. No real one is negative.
enum LabelStatus { kIgnored = -1, kOutOfRange = -2 };

// Where the logit of a slice's label lies, or a LabelStatus.
template <class Label>
CK_DEVICE int64 offset_of_label(const Label* labels, const Classes& classes, int64 slice) {
  const int64 label = labels[slice];
  if (label == classes.ignored && (label >= 0 || !kSame<Label, uint64>)) return kIgnored;
  if (label < 0 || label >= classes.count) return kOutOfRange;
  const Division<int64> at = divide(slice, classes.inner);
  return (at.quotient * classes.count + label) * classes.inner.value + at.remainder;
}

template <class T, class Label, class Real = Compute<T>> struct Losses : ReduceOperation {
  static constexpr bool kTakesLogits = true;
  using State = OnlineSoftmax<Real>;

  const T* logits;
  const Label* labels;
  const Classes& classes;
  LogSumExp<Real>* saved;
  T* losses;
  Real* terms;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    Real values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = elements[i].in[0];
    state.add(values);
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    const int64 at = offset_of_label(labels, classes, slice);
    const Real log_total = log(state.total);
    const Real loss = at >= 0 ? (state.maximum - widen(logits[at])) + log_total : quiet_nan<Real>();
    saved[slice] = {state.maximum, log_total};
    if (losses) losses[slice] = narrow<T>(at == kIgnored ? 0 : loss);
    if (terms) terms[slice] = at == kIgnored ? Real(kIgnored) : loss < 0 ? 0 : loss;
  }
};

// It writes either `losses`, or `terms` for cross_entropy_total.
template <class T, class Map, int kMode, class Label>
CK_KERNEL cross_entropy(const T* x, Compute<T>* partials, Compute<T>* coefficients,
                        const Label* labels, Compute<T>* saved, T* losses, Compute<T>* terms,
                        const ReduceParams& params, const Classes& classes) {
  const auto lse = reinterpret_cast<LogSumExp<Compute<T>>*>(saved);
  reduce_then_apply<Map, kMode>(Losses<T, Label>{{}, x, labels, classes, lse, losses, terms},
                                params, ReduceArrays<T>{{x}, {}, partials, nullptr});
}

template <class Real, class Out> struct TotalLoss : ReduceOperation {
  struct State {
    Real loss = 0;
    Real count = 0;

    template <class Partials> static CK_DEVICE State merge(const Partials& partials) {
      return {partials.reduce(Plus{}, [](State partial) { return partial.loss; }),
              partials.reduce(Plus{}, [](State partial) { return partial.count; })};
    }
  };

  Out* loss;
  Real* count;
  bool is_mean;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants,
                            const Element<Real> (&elements)[kCount]) const {
    state.loss += sum_of(elements, [](Element<Real> e) { return e.in[0] < 0 ? 0 : e.in[0]; });
    state.count += sum_of(elements, [](Element<Real> e) { return e.in[0] < 0 ? 0 : e.valid; });
  }

  CK_DEVICE void write_slice(int64, State state) const {
    *count = state.count;
    if (loss) *loss = narrow<Out>(is_mean ? state.loss / state.count : state.loss);
  }
};

// One slice, of all the terms. T is their type.
template <class T, class Map, int kMode, class Out>
CK_KERNEL cross_entropy_total(const T* x, T* partials, T* coefficients, Out* loss, T* count,
                              const ReduceParams& params, int is_mean) {
  reduce_then_apply<Map, kMode>(TotalLoss<T, Out>{{}, loss, count, bool(is_mean)}, params,
                                ReduceArrays<T>{{x}, {}, partials, nullptr});
}

template <class T, class Label, class Index, class Real = Compute<T>>
struct LossGradient : ReduceOperation {
  static constexpr bool kApplyUsesState = false;
  using State = SumState<Real>;

  struct Constants {
    LogSumExp<Real> lse;
    Real scale;
    Index label_offset;
  };

  const Label* labels;
  const Classes& classes;
  const LogSumExp<Real>* saved;
  const T* upstream;
  const Real* loss_scale;
  const Real* count;
  int64 upstream_step;

  CK_DEVICE Constants load_constants(int64 slice) const {
    const int64 at = offset_of_label(labels, classes, slice);
    const Real dy = loss_scale ? *loss_scale : widen(upstream[slice * upstream_step]);
    const Real scale = at == kOutOfRange ? quiet_nan<Real>() : count ? dy / *count : dy;
    return {saved[slice], scale, Index(at)};
  }

  CK_DEVICE Real apply(Constants slice, Coefficients, Element<Real> element) const {
    const Real p = quick_exp((element.in[0] - slice.lse.maximum) - slice.lse.log_total);
    const Real derivative = Index(element.offset) == slice.label_offset ? p - 1 : p;
    return slice.label_offset == kIgnored ? 0 : derivative * slice.scale;
  }
};

// Runs only in the mode kApply. `count` is null unless the loss is a mean.
// `loss_scale` replaces `upstream` where dy is one number that is wider than T.
template <class T, class Map, int kMode, class Label>
CK_KERNEL cross_entropy_backward(const T* x, T* out, Compute<T>* partials, Compute<T>* coefficients,
                                 const Label* labels, const Compute<T>* saved, const T* upstream,
                                 const Compute<T>* loss_scale, const Compute<T>* count,
                                 const ReduceParams& params, const Classes& classes,
                                 int64 upstream_step) {
  const auto lse = reinterpret_cast<const LogSumExp<Compute<T>>*>(saved);
  const LossGradient<T, Label, typename Map::Index> operation{
      {}, labels, classes, lse, upstream, loss_scale, count, upstream_step};
  reduce_then_apply<Map, kMode>(operation, params, ReduceArrays<T>{{x}, {out}, nullptr, nullptr});
}

}  // namespace ck
