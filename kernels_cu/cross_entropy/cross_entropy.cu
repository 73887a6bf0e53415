// Cross-entropy of logits and class numbers. common/reduce/sweep.cuh moves the data.
//
// A slice is the logits of one label. The forward pass reads them once and keeps two numbers, from
// which the backward pass makes the gradient in one more read. No probability is ever written.
#include "common/reduce/sweep.cuh"
#include "common/softmax.cuh"

namespace ck {

// After those of all the labels comes one more, whose `peak` is how many of them count.
template <class Real> struct LogSum {
  Real peak;
  Real log_total;
};

// The logits are (outer, classes, inner), and the labels (outer, inner).
struct Classes {
  int64 count;
  int64 ignored;
  Divisor inner;
};

// Stands for a label's offset, and for an ignored label's loss. No real one is negative.
enum Verdict { kIgnored = -1, kOutOfRange = -2 };

// Where the logit of a slice's label lies, or a Verdict.
template <class Label>
CK_DEVICE int64 offset_of_label(const Label* labels, const Classes& classes, int64 slice) {
  const int64 label = labels[slice];
  if (label == classes.ignored && (label >= 0 || !kSame<Label, uint64>)) return kIgnored;
  if (label < 0 || label >= classes.count) return kOutOfRange;
  const Division<int64> at = divide(slice, classes.inner);
  return (at.quotient * classes.count + label) * classes.inner.value + at.remainder;
}

template <class T, class Label, class Real = Compute<T>> struct Losses : SliceOperation {
  static constexpr bool kTakesLogits = true;
  using Sum = SoftmaxSum<Real>;

  const T* logits;
  const Label* labels;
  const Classes& classes;
  LogSum<Real>* saved;
  T* losses;
  Real* terms;

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    Real values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = elements[i].x;
    sum.add(values);
  }

  CK_DEVICE void record(int64 slice, Sum sum) const {
    const int64 at = offset_of_label(labels, classes, slice);
    const Real log_total = log(sum.total);
    const Real loss = at >= 0 ? (sum.peak - widen(logits[at])) + log_total : quiet_nan<Real>();
    saved[slice] = {sum.peak, log_total};
    if (losses) losses[slice] = narrow<T>(at == kIgnored ? 0 : loss);
    if (terms) terms[slice] = at == kIgnored ? Real(kIgnored) : loss < 0 ? 0 : loss;
  }
};

// `out` is null. It writes either `losses`, or `terms` for cross_entropy_total.
template <class T, class Layout, int kStage, class Label>
CK_KERNEL cross_entropy(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* factors,
                        const Label* labels, Compute<T>* saved, T* losses, Compute<T>* terms,
                        const Slices& slices, const Classes& classes) {
  const auto sums = reinterpret_cast<LogSum<Compute<T>>*>(saved);
  sweep<Layout, kStage>(Losses<T, Label>{{}, x, labels, classes, sums, losses, terms}, slices,
                        SweepArrays<T>{x, nullptr, nullptr, partials, nullptr});
}

template <class Real, class Out> struct TotalLoss : SliceOperation {
  struct Sum {
    Real loss = 0;
    Real count = 0;

    template <class Parts> static CK_DEVICE Sum of(const Parts& parts) {
      return {parts.reduce(Plus{}, [](Sum part) { return part.loss; }),
              parts.reduce(Plus{}, [](Sum part) { return part.count; })};
    }
  };

  Out* loss;
  Real* count;
  bool is_mean;

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    sum.loss += sum_of(elements, [](Element<Real> e) { return e.x < 0 ? 0 : e.x; });
    sum.count += sum_of(elements, [](Element<Real> e) { return e.x < 0 ? 0 : e.presence; });
  }

  CK_DEVICE void record(int64, Sum sum) const {
    *count = sum.count;
    if (loss) *loss = narrow<Out>(is_mean ? sum.loss / sum.count : sum.loss);
  }
};

// One slice, of all the terms. T is their type, and `out` is null.
template <class T, class Layout, int kStage, class Out>
CK_KERNEL cross_entropy_total(const T* x, const T* dy, T* out, T* partials, T* factors, Out* loss,
                              T* count, const Slices& slices, int is_mean) {
  sweep<Layout, kStage>(TotalLoss<T, Out>{{}, loss, count, bool(is_mean)}, slices,
                        SweepArrays<T>{x, nullptr, nullptr, partials, nullptr});
}

template <class T, class Label, class Index, class Real = Compute<T>>
struct LossSlopes : SliceOperation {
  static constexpr bool kNeedsSum = false;
  using Sum = Total<Real>;

  struct Known {
    LogSum<Real> sum;
    Real scale;
    Index label_offset;
  };

  const Label* labels;
  const Classes& classes;
  const LogSum<Real>* saved;
  const T* upstream;
  const Real* loss_scale;
  const Real* count;
  int64 upstream_step;

  CK_DEVICE Known known(int64 slice) const {
    const int64 at = offset_of_label(labels, classes, slice);
    const Real dy = loss_scale ? *loss_scale : widen(upstream[slice * upstream_step]);
    const Real scale = at == kOutOfRange ? quiet_nan<Real>() : count ? dy / *count : dy;
    return {saved[slice], scale, Index(at)};
  }

  CK_DEVICE Real apply(Known slice, Factors, Element<Real> element) const {
    const Real p = quick_exp((element.x - slice.sum.peak) - slice.sum.log_total);
    const Real slope = Index(element.offset) == slice.label_offset ? p - 1 : p;
    return slice.label_offset == kIgnored ? 0 : slope * slice.scale;
  }
};

// Only the stage kApply. `count` is null unless the loss is a mean.
// `loss_scale` replaces `upstream` where dy is one number that is wider than T.
template <class T, class Layout, int kStage, class Label>
CK_KERNEL cross_entropy_backward(const T* x, const T* dy, T* out, Compute<T>* partials,
                                 Compute<T>* factors, const Label* labels, const Compute<T>* saved,
                                 const T* upstream, const Compute<T>* loss_scale,
                                 const Compute<T>* count, const Slices& slices,
                                 const Classes& classes, int64 upstream_step) {
  const auto sums = reinterpret_cast<const LogSum<Compute<T>>*>(saved);
  const LossSlopes<T, Label, typename Layout::Index> operation{
      {}, labels, classes, sums, upstream, loss_scale, count, upstream_step};
  sweep<Layout, kStage>(operation, slices, SweepArrays<T>{x, nullptr, out, nullptr, nullptr});
}

}  // namespace ck
