// Cross-entropy of logits and class indices or probabilities, as reduce-then-apply operations.
//
// A slice is the logits of one label. The forward pass reads them once and saves their log-sum-exp,
// from which the backward pass makes the gradient in one more read. No probability is ever written.
//
// Each class has a mass: its weight times its smoothed target probability. The loss is the sum of
// mass * -log p over the classes, and its gradient is the total mass times p, less the class's own.
#include "common/reduce/reduce_then_apply.cuh"
#include "cross_entropy/targets.cuh"

namespace ck {

template <class Real> struct SavedSlice {
  LogSumExp<Real> lse;
  Real mass;
};

// `gap` sums mass * (maximum - logit). No term of it is negative, so large logits do not cancel.
template <class Real> struct OnlineLoss : OnlineSoftmax<Real> {
  Real mass = 0;
  Real gap = 0;

  template <class Partials> static CK_DEVICE OnlineLoss merge(const Partials& partials) {
    const auto softmax = OnlineSoftmax<Real>::merge(partials);
    return {softmax, partials.reduce(Plus{}, [](OnlineLoss partial) { return partial.mass; }),
            partials.reduce(Plus{}, [&](OnlineLoss partial) {
              return partial.gap + times(partial.mass, softmax.maximum - partial.maximum);
            })};
  }
};

template <class Real, bool kIsSpread> struct LossState {
  using Type = OnlineSoftmax<Real>;
};

template <class Real> struct LossState<Real, true> {
  using Type = OnlineLoss<Real>;
};

template <class T, class Out, class Labels, class Real = Compute<T>>
struct Losses : ReduceOperation {
  static constexpr int kInputs = Labels::kInputs;
  static constexpr bool kTakesLogits = true, kUsesPosition = Labels::kIsSpread;
  using State = typename LossState<Real, Labels::kIsSpread>::Type;
  using Unpacked = Element<Real, kInputs>;

  const T* logits;
  Labels labels;
  SavedSlice<Real>* saved;
  Out* losses;
  Real* counts;

  template <int kCount>
  CK_DEVICE void accumulate(State& state, Constants, const Unpacked (&elements)[kCount]) const {
    Real values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = elements[i].in[0];
    const Real old_max = state.maximum;
    state.add(values);
    if constexpr (Labels::kIsSpread) {
      const Real gaps = sum_of(elements, [&](Unpacked e) {
        const Real mass = labels.spread_mass(e);
        return mass == 0 ? 0 : mass * (state.maximum - e.in[0]);
      });
      state.gap += times(state.mass, state.maximum - old_max) + gaps;
      state.mass += sum_of(elements, [&](Unpacked e) { return labels.spread_mass(e); });
    }
  }

  CK_DEVICE void write_slice(int64 slice, State state) const {
    const auto label = labels.label(slice);
    const Real log_total = log(state.total);
    Real loss = 0, mass = label.mass;
    if (label.offset >= 0) {
      loss = times(mass, (state.maximum - widen(logits[label.offset])) + log_total);
    }
    if constexpr (Labels::kIsSpread) {
      loss += state.gap + state.mass * log_total;
      mass += state.mass;
    }
    if (label.offset == kOutOfRange) loss = mass = quiet_nan<Real>();
    saved[slice] = {{state.maximum, log_total}, mass};
    if (losses) losses[slice] = narrow<Out>(label.offset == kIgnored ? 0 : loss);
    if (counts) counts[slice] = label.count;
  }
};

// `counts`, unless it is null, gets each label's share in the divisor of a mean.
template <class T, class Map, int kMode, class Out, class Label, int kTargets, bool kWeighted>
CK_KERNEL cross_entropy(const T* x, const T* probabilities, Compute<T>* partials,
                        Compute<T>* coefficients, const Label* labels, const Compute<T>* weights,
                        Compute<T>* saved, Out* losses, Compute<T>* counts,
                        const ReduceParams& params, const Classes& classes) {
  using Real = Compute<T>;
  const auto slices = reinterpret_cast<SavedSlice<Real>*>(saved);
  const Losses<T, Out, Targets<Real, Label, kTargets, kWeighted>> operation{
      {}, x, {labels, weights, classes}, slices, losses, counts};
  reduce_then_apply<Map, kMode>(operation, params,
                                ReduceArrays<T, 2>{{x, probabilities}, {}, partials, nullptr});
}

template <class Real, class Out> struct TotalLoss : ReduceOperation {
  static constexpr int kInputs = 2;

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
                            const Element<Real, 2> (&elements)[kCount]) const {
    state.loss += sum_of(elements, [](Element<Real, 2> e) { return e.in[0]; });
    state.count += sum_of(elements, [](Element<Real, 2> e) { return e.in[1]; });
  }

  CK_DEVICE void write_slice(int64, State state) const {
    *count = state.count;
    if (loss) *loss = narrow<Out>(is_mean ? state.loss / state.count : state.loss);
  }
};

// One slice, of all the labels' losses and counts. T is their type.
template <class T, class Map, int kMode, class Out>
CK_KERNEL cross_entropy_total(const T* losses, const T* counts, T* partials, T* coefficients,
                              Out* loss, T* count, const ReduceParams& params, int is_mean) {
  reduce_then_apply<Map, kMode>(TotalLoss<T, Out>{{}, loss, count, bool(is_mean)}, params,
                                ReduceArrays<T, 2>{{losses, counts}, {}, partials, nullptr});
}

template <class T, class Labels, class Index, class Real = Compute<T>>
struct LossGradient : ReduceOperation {
  static constexpr int kInputs = Labels::kInputs;
  static constexpr bool kApplyUsesState = false, kUsesPosition = Labels::kIsSpread;
  using State = SumState<Real>;

  struct Constants {
    SavedSlice<Real> saved;
    Real scale;
    Real label_mass;
    Index label_offset;
  };

  Labels labels;
  const SavedSlice<Real>* saved;
  const T* upstream;
  const Real* wide_upstream;
  const Real* count;
  int64 upstream_step;

  CK_DEVICE Constants load_constants(int64 slice) const {
    const auto label = labels.label(slice);
    const int64 at = slice * upstream_step;
    const Real dy = wide_upstream ? wide_upstream[at] : widen(upstream[at]);
    return {saved[slice], count ? dy / *count : dy, label.mass, Index(label.offset)};
  }

  CK_DEVICE Real apply(Constants slice, Coefficients, Element<Real, kInputs> element) const {
    const Real p = slice.saved.lse.probability(element.in[0]);
    Real own = Index(element.offset) == slice.label_offset ? slice.label_mass : 0;
    if constexpr (Labels::kIsSpread) own += labels.spread_mass(element);
    return slice.label_offset == kIgnored ? 0 : fma(slice.saved.mass, p, -own) * slice.scale;
  }
};

// Runs only in the mode kApply. `count` is null unless the loss is a mean.
// `wide_upstream` replaces `upstream` where dy is wider than T.
template <class T, class Map, int kMode, class Label, int kTargets, bool kWeighted>
CK_KERNEL cross_entropy_backward(const T* x, const T* probabilities, T* out, Compute<T>* partials,
                                 Compute<T>* coefficients, const Label* labels,
                                 const Compute<T>* weights, const Compute<T>* saved,
                                 const T* upstream, const Compute<T>* wide_upstream,
                                 const Compute<T>* count, const ReduceParams& params,
                                 const Classes& classes, int64 upstream_step) {
  using Real = Compute<T>;
  const auto slices = reinterpret_cast<const SavedSlice<Real>*>(saved);
  using Labels = Targets<Real, Label, kTargets, kWeighted>;
  const LossGradient<T, Labels, typename Map::Index> operation{
      {}, {labels, weights, classes}, slices, upstream, wide_upstream, count, upstream_step};
  reduce_then_apply<Map, kMode>(operation, params,
                                ReduceArrays<T, 2>{{x, probabilities}, {out}, nullptr, nullptr});
}

// The same for ragged rows of logits, into aligned rows that are `pitch` apart. The two differ in
// alignment, so the loads go element by element, through L1. A thread has kPacks packs of a row.
template <class T, class Index, class Label, int kTargets, bool kWeighted, int kPacks>
CK_KERNEL cross_entropy_backward_padded(const T* x, T* out, const Label* labels,
                                        const Compute<T>* weights, const Compute<T>* saved,
                                        const T* upstream, const Compute<T>* wide_upstream,
                                        const Compute<T>* count, const Classes& classes,
                                        int64 upstream_step, int64 pitch,
                                        const Divisor& row_blocks) {
  using Real = Compute<T>;
  constexpr int kWidth = 16 / sizeof(T);
  int row = blockIdx.x;
  const Index block = take_digit(row, row_blocks);
  const Index start = row * Index(classes.count), cols = classes.count;
  const auto col_of = [&](int n) {
    return ((block * kPacks + n) * Index(blockDim.x) + Index(threadIdx.x)) * kWidth;
  };
  RawPack<T, 1> logits[kPacks][kWidth] = {};
#pragma unroll
  for (int n = 0; n < kPacks; ++n) {
    const T* first = opaque(x + start + col_of(n));
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < cols - col_of(n)) logits[n][i].load(first + i);
    }
  }

  const auto slices = reinterpret_cast<const SavedSlice<Real>*>(saved);
  const LossGradient<T, Targets<Real, Label, kTargets, kWeighted>, Index> operation{
      {}, {labels, weights, classes}, slices, upstream, wide_upstream, count, upstream_step};
  const auto constants = operation.load_constants(row);
#pragma unroll
  for (int n = 0; n < kPacks; ++n) {
    const Index col = col_of(n);
    Pack<T, kWidth> pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Index position = min(col + i, cols - 1);
      const Element<Real> element{{widen(logits[n][i][0])}, 1, start + col + i, position};
      pack.values[i] = narrow<T>(operation.apply(constants, {}, element));
    }
    T* first = out + row * pitch + col;
    if (col + kWidth <= cols) {
      store_vector(first, pack);
    } else {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (col + i < cols) first[i] = pack.values[i];
      }
    }
  }
}

}  // namespace ck
