// The two sums that a norm's gradients are made of.
#pragma once
#include "common/divisor.cuh"
#include "common/reduce/warp.cuh"

namespace ck {

template <class Real> struct GradientSums {
  Real plain = 0;
  Real times_x_hat = 0;

  CK_DEVICE void add(Real term, Real x_hat) {
    plain += term;
    times_x_hat = fma(term, x_hat, times_x_hat);
  }

  template <class Partials> static CK_DEVICE GradientSums merge(const Partials& partials) {
    return {partials.reduce(Plus{}, [](GradientSums partial) { return partial.plain; }),
            partials.reduce(Plus{}, [](GradientSums partial) { return partial.times_x_hat; })};
  }
};

struct SumsShape {
  int64 images;
  int64 pitch;
};

// Those of each channel of each image, as two split-K workspaces: dweight's, and then dbias's.
template <class Real> struct ChannelSums {
  Real* data;
  SumsShape shape;

  CK_DEVICE Real& at(int sum, int64 image, int64 channel) const {
    return data[(sum * shape.images + image) * shape.pitch + channel];
  }

  // The last channel also zeroes the padding, which the reduction loads.
  CK_DEVICE void store(int64 slice, const Divisor& channels, GradientSums<Real> sums) const {
    if (!data) return;
    auto [image, channel] = divide(slice, channels);
    do {
      at(0, image, channel) = sums.times_x_hat;
      at(1, image, channel) = sums.plain;
      sums = {0, 0};
    } while (++channel >= channels.value && channel < shape.pitch);
  }
};

}  // namespace ck
