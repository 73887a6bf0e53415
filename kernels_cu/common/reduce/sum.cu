// The sum of each slice, over `divisor`: global average pooling, and the gradient of a bias.
// common/reduce/sweep.cuh moves the data. `out` is null, and `sums` takes a number for each slice.
#include "common/reduce/sweep.cuh"

namespace ck {

template <class T, class Real = Compute<T>> struct Summing : SliceOperation {
  using Sum = Total<Real>;

  T* sums;
  Real divisor;

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    sum.value += sum_of(elements, [](Element<Real> element) { return element.x; });
  }

  CK_DEVICE void record(int64 slice, Sum sum) const {
    sums[slice] = narrow<T>(sum.value / divisor);
  }
};

template <class T, class Layout, int kStage>
CK_KERNEL sum_slices(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* factors,
                     T* sums, const Slices& slices, Compute<T> divisor) {
  sweep<Layout, kStage>(Summing<T>{{}, sums, divisor}, slices,
                        SweepArrays<T>{x, nullptr, nullptr, partials, nullptr});
}

}  // namespace ck
