// The gradients of batch norm, where a slice is a channel. common/reduce/sweep.cuh moves the data.
//
// With dz = dy times the activation's slope, dbias = sum(dz) and dweight = sum(dz * x_hat).
// dx is weight / std times dz in inference, and times dz - mean(dz) - x_hat * mean(dz * x_hat)
// in training.
#include "batch_norm/channels.cuh"

namespace ck {

template <class T, class Function, bool kRandom, bool kTraining, class Real = Compute<T>>
struct Gradients : SliceOperation {
  static constexpr bool kReadsDy = true, kNeedsSum = kTraining;

  struct Known {
    Normalizer<Real> normalize;
    Real inverse_std;
  };

  // Of dz, and of dz * x_hat.
  struct Sum {
    Real plain = 0;
    Real weighted = 0;

    template <class Parts> static CK_DEVICE Sum of(const Parts& parts) {
      return {parts.reduce(Plus{}, [](Sum part) { return part.plain; }),
              parts.reduce(Plus{}, [](Sum part) { return part.weighted; })};
    }
  };

  struct Factors {
    Real offset;
    Real tilt;
  };

  FusedActivation<Function, kRandom> activation;
  ChannelArrays<T> arrays;
  const Channel<Real>* saved;
  PerChannel<T> dweight, dbias;
  Real eps, count;

  CK_DEVICE Known known(int64 c) const {
    const Channel<Real> channel = kTraining || saved ? saved[c] : arrays.read(c);
    return {Normalizer<Real>::of(channel, eps), channel.inverse_std(eps)};
  }

  CK_DEVICE Real dz(const Known& known, Element<Real> element) const {
    if (kSame<Function, Identity<T>>) return element.dy;
    return gradient(activation.at(element.offset), known.normalize(element.x), element.dy);
  }

  template <int kCount>
  CK_DEVICE void add(Sum& sum, Known known, const Element<Real> (&elements)[kCount]) const {
    Sum fresh[2];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Real term = dz(known, elements[i]), gap = elements[i].x - known.normalize.mean;
      Sum& chain = fresh[i % 2];
      chain = {chain.plain + term, fma(term, gap, chain.weighted)};
    }
    sum.plain += fresh[0].plain + fresh[1].plain;
    sum.weighted = fma(fresh[0].weighted + fresh[1].weighted, known.inverse_std, sum.weighted);
  }

  CK_DEVICE Factors factors(Known known, Sum sum) const {
    const Real share = reciprocal(count);
    return {sum.plain * share, sum.weighted * share * known.inverse_std};
  }

  CK_DEVICE Real apply(Known known, Factors factors, Element<Real> element) const {
    const Real term = dz(known, element), gap = element.x - known.normalize.mean;
    return known.normalize.scale *
           (kTraining ? fma(-gap, factors.tilt, term - factors.offset) : term);
  }

  CK_DEVICE void record(int64 c, Sum sum) const {
    dweight.write(c, sum.weighted);
    dbias.write(c, sum.plain);
  }
};

// Without `saved`, inference reads the four arrays before it. Any result may be null.
template <class T, class Layout, int kStage, class Function, bool kRandom, bool kTraining>
CK_KERNEL batch_norm_backward(const T* x, const T* dy, T* out, Compute<T>* partials,
                              Compute<T>* factors, void* weight, void* bias, void* mean,
                              void* variance, const Compute<T>* saved, const uint64* seed_pointer,
                              void* dweight, void* dbias, const Slices& slices, int wide,
                              Compute<T> eps, Compute<T> count, Compute<T> first,
                              Compute<T> second, Stream stream) {
  const ChannelArrays<T> channels(weight, bias, mean, variance, wide);
  const Gradients<T, Function, kRandom, kTraining> operation{
      {},
      {{{first, second}}, stream, seed_pointer},
      channels,
      reinterpret_cast<const Channel<Compute<T>>*>(saved),
      {dweight, channels.weight.is_wide},
      {dbias, channels.bias.is_wide},
      eps,
      count};
  sweep<Layout, kStage>(operation, slices, SweepArrays<T>{x, dy, out, partials, factors});
}

}  // namespace ck
