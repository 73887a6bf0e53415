// Softmax, log-softmax and their gradients. common/reduce/sweep.cuh moves the data.
#include "common/reduce/sweep.cuh"
#include "common/softmax.cuh"

namespace ck {

// kGradientAtOutput is given the forward pass's result in the place of x.
enum Pass { kValue, kGradient, kGradientAtOutput };

template <class Real, int kPass, bool kLog> struct Softmax;

template <class Real, bool kLog> struct Softmax<Real, kValue, kLog> : SliceOperation {
  static constexpr bool kTakesLogits = true;
  using Sum = SoftmaxSum<Real>;

  struct Factors {
    Real peak;
    Real norm;
  };

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    Real logits[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) logits[i] = elements[i].x;
    sum.add(logits);
  }

  CK_DEVICE Factors factors(Known, Sum sum) const {
    return {sum.peak, kLog ? log(sum.total) : reciprocal(sum.total)};
  }

  CK_DEVICE Real apply(Known, Factors slice, Element<Real> element) const {
    const Real gap = element.x - slice.peak;
    return kLog ? gap - slice.norm : quick_exp(gap) * slice.norm;
  }
};

// With probabilities p, dx = p * (dy - sum(p * dy)), or for log-softmax dy - p * sum(dy).
template <bool kLog, class Real> CK_DEVICE Real gradient(Real p, Real dy, Real upstream) {
  return kLog ? fma(-p, upstream, dy) : p * (dy - upstream);
}

template <class Real, bool kLog> struct Softmax<Real, kGradient, kLog> : SliceOperation {
  static constexpr bool kReadsDy = true, kTakesLogits = true;

  // Softmax's `upstream` is made of weights, and so shrinks with `total` as the peak rises.
  struct Sum : SoftmaxSum<Real> {
    Real upstream = 0;

    template <class Parts> static CK_DEVICE Sum of(const Parts& parts) {
      const auto all = SoftmaxSum<Real>::of(parts);
      return {all, parts.reduce(Plus{}, [&](Sum part) {
                return kLog ? part.upstream : part.upstream * all.weight(part.peak);
              })};
    }
  };

  struct Factors {
    Real peak;
    Real norm;
    Real upstream;
  };

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    Real weights[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = elements[i].x;
    const Real shrink = sum.raise_peak(reduce(weights, Larger{}));
    sum.weigh(weights);
    sum.total += reduce(weights, Plus{});
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = (kLog ? 1 : weights[i]) * elements[i].dy;
    sum.upstream = (kLog ? 1 : shrink) * sum.upstream + reduce(weights, Plus{});
  }

  CK_DEVICE Factors factors(Known, Sum sum) const {
    const Real norm = reciprocal(sum.total);
    return {sum.peak, norm, kLog ? sum.upstream : sum.upstream * norm};
  }

  CK_DEVICE Real apply(Known, Factors slice, Element<Real> element) const {
    const Real p = quick_exp(element.x - slice.peak) * slice.norm;
    return gradient<kLog>(p, element.dy, slice.upstream);
  }
};

template <class Real, bool kLog> struct Softmax<Real, kGradientAtOutput, kLog> : SliceOperation {
  static constexpr bool kReadsDy = true;
  using Sum = Total<Real>;
  using Factors = Sum;

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    sum.value += sum_of(elements, [](Element<Real> e) { return kLog ? e.dy : e.x * e.dy; });
  }

  CK_DEVICE Factors factors(Known, Sum sum) const { return sum; }

  CK_DEVICE Real apply(Known, Factors upstream, Element<Real> element) const {
    return gradient<kLog>(kLog ? quick_exp(element.x) : element.x, element.dy, upstream.value);
  }
};

template <class T, class Layout, int kStage, int kPass, bool kLog>
CK_KERNEL softmax(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* factors,
                  const Slices& slices) {
  sweep<Layout, kStage>(Softmax<Compute<T>, kPass, kLog>{}, slices,
                        SweepArrays<T>{x, dy, out, partials, factors});
}

}  // namespace ck
