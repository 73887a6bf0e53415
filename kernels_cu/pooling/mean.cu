// Global average pooling, where a slice is one channel of one image.
// common/slices/sweep.cuh moves the data. `out` is null, and `means` takes a number for each slice.
#include "common/slices/sweep.cuh"

namespace ck {

template <class T, class Real = Compute<T>> struct Mean : SliceOperation {
  using Sum = Total<Real>;

  T* means;
  Real count;

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    sum.value += sum_of(elements, [](Element<Real> element) { return element.x; });
  }

  CK_DEVICE void record(int64 slice, Sum sum) const {
    means[slice] = narrow<T>(sum.value / count);
  }
};

template <class T, class Layout, int kStage>
CK_KERNEL pool_whole(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* factors,
                     T* means, const Slices& slices, Compute<T> count) {
  sweep<Layout, kStage>(Mean<T>{{}, means, count}, slices,
                        SweepArrays<T>{x, nullptr, nullptr, partials, nullptr});
}

}  // namespace ck
