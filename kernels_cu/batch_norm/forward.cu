// Batch norm, where a slice is a channel. common/reduce/sweep.cuh moves the data.
// Training updates `mean` and `variance`, which must overlap no other array. Inference reads them.
#include "batch_norm/channels.cuh"
#include "batch_norm/moments.cuh"
#include "common/virtual_block.cuh"

namespace ck {

template <class T, class Activation, class Real = Compute<T>> struct Training : SliceOperation {
  using Sum = Moments<Real>;
  using Factors = Normalizer<Real>;

  struct Known {
    Real weight;
    Real bias;
  };

  Activation activation;
  ChannelArrays<T> arrays;
  Channel<Real>* saved;
  Real eps, momentum, count, root_of_unit;

  CK_DEVICE Known known(int64 c) const { return {arrays.weight.read(c, 1), arrays.bias.read(c)}; }

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known, const Element<Real> (&elements)[kCount]) const {
    sum.add(elements, root_of_unit);
  }

  CK_DEVICE Real in_units(Real values) const { return values * root_of_unit * root_of_unit; }

  CK_DEVICE Channel<Real> channel(Known known, Sum sum) const {
    return {known.weight, known.bias, sum.mean, sum.squares * reciprocal(in_units(count))};
  }

  CK_DEVICE Factors factors(Known known, Sum sum) const {
    return Factors::of(channel(known, sum), eps);
  }

  CK_DEVICE Real apply(Known, Factors normalize, Element<Real> element) const {
    return activation.at(element.offset).value(normalize(element.x));
  }

  CK_DEVICE void record(int64 c, Sum sum) const {
    const Real mean = arrays.mean.read(c), variance = arrays.variance.read(c);
    saved[c] = channel(known(c), sum);
    arrays.mean.write(c, (1 - momentum) * mean + momentum * sum.mean);
    const Real unbiased = sum.squares / in_units(count - 1);
    arrays.variance.write(c, (1 - momentum) * variance + momentum * unbiased);
  }
};

template <class T, class Activation, class Real = Compute<T>> struct Inference : SliceOperation {
  static constexpr bool kNeedsSum = false;
  using Sum = Total<Real>;
  using Known = Normalizer<Real>;

  Activation activation;
  ChannelArrays<T> arrays;
  Real eps;

  CK_DEVICE Known known(int64 c) const { return Known::of(arrays.read(c), eps); }

  CK_DEVICE Real apply(Known normalize, Factors, Element<Real> element) const {
    return activation.at(element.offset).value(normalize(element.x));
  }
};

// Inference has only the stage kApply, and its `saved` may be null.
template <class T, class Layout, int kStage, class Function, bool kRandom, bool kTraining>
CK_KERNEL batch_norm(const T* x, const T* dy, T* out, Compute<T>* partials, Compute<T>* factors,
                     void* weight, void* bias, void* mean, void* variance, Compute<T>* saved,
                     const uint64* seed_pointer, const Slices& slices, int wide, Compute<T> eps,
                     Compute<T> momentum, Compute<T> count, Compute<T> root_of_unit,
                     int64 channel_count, Compute<T> first, Compute<T> second, Stream stream,
                     VirtualBlock vblock) {
  using Activation = FusedActivation<Function, kRandom>;
  const Activation activation{{{first, second}}, stream, seed_pointer};
  const ChannelArrays<T> channels(weight, bias, mean, variance, wide);
  const SweepArrays<T> arrays{x, dy, out, partials, factors};
  const auto records = reinterpret_cast<Channel<Compute<T>>*>(saved);
  if constexpr (kTraining) {
    const Training<T, Activation> operation{
        {}, activation, channels, records, eps, momentum, count, root_of_unit};
    sweep<Layout, kStage>(operation, slices, arrays);
  } else {
#pragma unroll 1
    for (int64 c = global_thread(vblock); saved && c < channel_count; c += grid_threads(vblock)) {
      records[c] = channels.read(c);
    }
    sweep<Layout, kStage>(Inference<T, Activation>{{}, activation, channels, eps}, slices, arrays);
  }
}

}  // namespace ck
