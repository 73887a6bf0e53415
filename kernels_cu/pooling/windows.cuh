// What the pooling kernels share: their geometry, and what is made of a window's cells.
//
// Arrays are dense, as (planes, depth, height, width, channels). C order has one channel and a
// plane for each image and channel. Fewer than three axes are the last of them.
// A window's cells are its taps, numbered in row-major order.
#pragma once
#include "common/divisor.cuh"
#include "common/math.cuh"
#include "common/pack.cuh"

namespace ck {

// kArgmax also notes the tap of each maximum. In kEvenMean every window counts in full.
enum Pool { kMax, kArgmax, kMean, kEvenMean, kAdaptiveMean };

struct Axis {
  Divisor tiles;  // How many threads lie along it.
  Divisor inputs;
  Divisor outputs;
  Divisor stride;
  Divisor dilation;
  int64 window;
  int64 pad;
  int64 counted_start;  // The cells that count in a mean.
  int64 counted_stop;
};

struct Planes {
  int64 tiles;
  int64 block_tiles;  // At most one for each thread.
  int64 channels;
  Divisor channel_packs;
  Axis axes[3];
};

template <class Index> struct Place {
  Index plane;
  Index at[3];
  Index channel;
};

// kChannels is the width of a pack of channels, or 0 in C order.
template <int kRank, int kChannels, class Index>
CK_DEVICE Place<Index> place_of(const Planes& planes, Index tile) {
  Place<Index> place{};
  Division<Index> rest{tile, 0};
  if (kChannels) rest = divide(tile, planes.channel_packs);
  place.channel = rest.remainder * kChannels;
#pragma unroll
  for (int a = 2; a >= 3 - kRank; --a) {
    rest = divide(rest.quotient, planes.axes[a].tiles);
    place.at[a] = rest.remainder;
  }
  place.plane = rest.quotient;
  return place;
}

// Where a cell lies in the pooled array, or in the other one.
template <int kRank, int kChannels, class Index>
CK_DEVICE Index offset_of(const Planes& planes, bool is_output, const Place<Index>& cell) {
  Index offset = cell.plane;
#pragma unroll
  for (int a = 3 - kRank; a < 3; ++a) {
    const Axis& axis = planes.axes[a];
    offset = offset * Index(is_output ? axis.outputs.value : axis.inputs.value) + cell.at[a];
  }
  return kChannels ? offset * Index(planes.channels) + cell.channel : offset;
}

// The first of the largest values. NaN is larger than any number.
template <class Real, class Tap> struct Best {
  Real value;
  Tap tap;

  CK_DEVICE bool loses_to(Real other) const { return !(other <= value) & (value == value); }

  CK_DEVICE void offer(Real other, Tap other_tap) {
    tap = loses_to(other) ? other_tap : tap;
    value = max_or_nan(value, other);
  }
};

// A step of Newton's keeps the mean of equal whole numbers exact, as rounding to a half type does.
template <class T> CK_DEVICE Compute<T> mean_of(Compute<T> total, Compute<T> count) {
  const Compute<T> share = reciprocal(count), rough = total * share;
  if (sizeof(T) == 2) return rough;
  // fmin drops the NaN that an infinite total leaves.
  return fma(fmin(fma(-rough, count, total), largest<Compute<T>>()), share, rough);
}

}  // namespace ck
