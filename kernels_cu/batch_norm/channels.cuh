// The per-channel parameters and statistics that both passes of batch norm use.
#pragma once
#include "common/fused_activation.cuh"
#include "common/reduce/reduce_then_apply.cuh"
#include "common/reduce/welford.cuh"

namespace ck {

// The forward pass saves one of these for each channel. A batch's variance is the biased one.
template <class Real> struct alignas(16) Channel {
  Real weight;
  Real bias;
  Real mean;
  Real variance;

  CK_DEVICE Real inverse_std(Real eps) const { return inverse_std_of(variance, eps); }
};

// A number for each channel, stored as T or, if `is_wide`, as its compute type. It may be null.
template <class T> struct PerChannel {
  void* data;
  bool is_wide;

  CK_DEVICE Compute<T> read(int64 c, Compute<T> otherwise = 0) const {
    if (!data) return otherwise;
    return is_wide ? static_cast<Compute<T>*>(data)[c] : widen(static_cast<T*>(data)[c]);
  }

  CK_DEVICE void write(int64 c, Compute<T> value) const {
    if (data && is_wide) static_cast<Compute<T>*>(data)[c] = value;
    if (data && !is_wide) static_cast<T*>(data)[c] = narrow<T>(value);
  }
};

// Bit i of `wide` says that the ith of these arrays is stored in the compute type.
// Only the forward pass writes any, and then only `mean` and `variance`.
template <class T> struct ChannelArrays {
  PerChannel<T> weight, bias, mean, variance;

  CK_DEVICE ChannelArrays(const void* weight, const void* bias, const void* mean,
                          const void* variance, int wide)
      : weight{const_cast<void*>(weight), bool(wide & 1)},
        bias{const_cast<void*>(bias), bool(wide & 2)},
        mean{const_cast<void*>(mean), bool(wide & 4)},
        variance{const_cast<void*>(variance), bool(wide & 8)} {}

  CK_DEVICE Channel<Compute<T>> read(int64 c) const {
    return {weight.read(c, 1), bias.read(c), mean.read(c), variance.read(c)};
  }
};

// Both passes normalise through this, so that they agree on which side of an activation's kink,
// such as ReLU's at 0, an element lies.
template <class Real> struct Normalizer {
  Real mean;
  Real scale;
  Real bias;

  static CK_DEVICE Normalizer of(Channel<Real> channel, Real eps) {
    return {channel.mean, channel.weight * channel.inverse_std(eps), channel.bias};
  }

  // The activation's argument. x is the first input, and a residual the last.
  template <bool kResidual, int kCount> CK_DEVICE Real z(const Element<Real, kCount>& at) const {
    const Real normalized = fma(at.in[0] - mean, scale, bias);
    return kResidual ? normalized + at.in[kCount - 1] : normalized;
  }
};

}  // namespace ck
