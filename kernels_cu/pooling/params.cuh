// What the pooling kernels share: their geometry, and the arithmetic of a maximum and a mean.
//
// Arrays are dense, as (planes, depth, height, width, channels). C order has one channel and a
// plane for each image and channel. A 1-D or 2-D array uses the last of the three spatial axes. A
// cell is a spatial position. A window's cells are its taps, numbered in row-major order.
#pragma once
#include "common/divisor.cuh"
#include "common/math.cuh"
#include "common/pack.cuh"

namespace ck {

// kArgmax also saves the tap of each maximum. kEvenMean divides every window by its full size.
enum PoolMode { kMax, kArgmax, kMean, kEvenMean, kAdaptiveMean };

struct PoolAxis {
  Divisor tiles;  // Thread tiles along this axis.
  Divisor inputs;
  Divisor outputs;
  Divisor stride;
  Divisor dilation;
  int64 window;
  int64 pad;
  int64 counted_start;  // The cells that count in a mean.
  int64 counted_stop;
};

struct PoolParams {
  int64 tiles;
  int64 block_tiles;  // At most one for each thread.
  int64 channels;
  Divisor channel_packs;
  PoolAxis axes[3];
};

template <class Index> struct PoolCoord {
  Index plane;
  Index at[3];
  Index channel;
};

// kChannels is the width of a pack of channels, or 0 in C order.
template <int kRank, int kChannels, class Index>
CK_DEVICE PoolCoord<Index> coord_of(const PoolParams& params, Index tile) {
  PoolCoord<Index> coord{};
  Division<Index> rest{tile, 0};
  if (kChannels) rest = divide(tile, params.channel_packs);
  coord.channel = rest.remainder * kChannels;
#pragma unroll
  for (int a = 2; a >= 3 - kRank; --a) {
    rest = divide(rest.quotient, params.axes[a].tiles);
    coord.at[a] = rest.remainder;
  }
  coord.plane = rest.quotient;
  return coord;
}

// A cell's offset in the pooled array, or else in the input.
template <int kRank, int kChannels, class Index>
CK_DEVICE Index offset_of(const PoolParams& params, bool is_output, const PoolCoord<Index>& cell) {
  Index offset = cell.plane;
#pragma unroll
  for (int a = 3 - kRank; a < 3; ++a) {
    const PoolAxis& axis = params.axes[a];
    offset = offset * Index(is_output ? axis.outputs.value : axis.inputs.value) + cell.at[a];
  }
  return kChannels ? offset * Index(params.channels) + cell.channel : offset;
}

// A running maximum and its tap. The first wins a tie, and NaN is larger than any number.
template <class Real, class Tap> struct ArgMax {
  Real value;
  Tap tap;

  CK_DEVICE bool loses_to(Real other) const { return !(other <= value) & (value == value); }

  CK_DEVICE void update(Real other, Tap other_tap) {
    tap = loses_to(other) ? other_tap : tap;
    value = max_or_nan(value, other);
  }
};

// total / count. One Newton step keeps the mean of equal integers exact. A half type needs none,
// since its rounding does the same.
template <class T> CK_DEVICE Compute<T> mean_of(Compute<T> total, Compute<T> count) {
  const Compute<T> inverse = reciprocal(count), rough = total * inverse;
  if (sizeof(T) == 2) return rough;
  // fmin drops the NaN that an infinite total leaves.
  return fma(fmin(fma(-rough, count, total), largest<Compute<T>>()), inverse, rough);
}

}  // namespace ck
