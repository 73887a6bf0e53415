// What the kernels of grid_sample share. The grid is dense, as (images, points, kRank), with x
// first. Images are dense, in C order or channels-last.
#pragma once
#include "common/channel_vector.cuh"
#include "common/divisor.cuh"
#include "common/virtual_block.cuh"

namespace ck {

enum SamplePadding { kZeroPadding, kBorderPadding, kReflectionPadding };

// Axes are in the grid's order: width, height, depth.
struct SampleParams {
  Divisor sizes[3];
  Divisor cells;    // In an image of x.
  Divisor points;   // In an image of the grid.
  Divisor vectors;  // Of channels.
  int64 channels;
  int64 count;  // Of the threads' work items.
  int padding;
  int aligns_corners;
};

// A point lies `fractions` past its first corner, which may be cell -1. One that `misses` has no
// corner in the image. With kLinear false, the nearest cell is its only corner.
template <class Real, int kRank, bool kLinear> struct SamplePoint {
  static constexpr int kCorners = kLinear ? 1 << kRank : 1;
  int cells[kRank];
  Real fractions[kRank];
  Real slopes[kRank];  // Of the position, by the grid's value.
  bool misses = false;
  bool is_nan = false;

  // Double precision keeps a float32 grid's positions exact, whatever the image's size.
  template <class Grid> CK_DEVICE SamplePoint(const Grid* values, const SampleParams& params) {
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const double last = params.sizes[a].value - 1;
      const double scale = 0.5 * (params.aligns_corners ? last : last + 1);
      double value = widen(values[a]), slope = scale;
      if (params.padding == kReflectionPadding) {
        value -= 4 * rint(0.25 * value);
        slope = fabs(value) > 1 ? -slope : slope;
        value = fabs(value) > 1 ? copysign(2.0, value) - value : value;
      }
      is_nan |= value != value;
      // An infinite value times a scale of 0 would be NaN.
      double at = fma(fmin(fmax(value, -0x1p40), 0x1p40), scale, 0.5 * last);
      if (params.padding != kZeroPadding) {
        slope = at > 0 && at < last ? slope : 0;
        at = fmin(fmax(at, 0.0), last);
      }
      at = kLinear ? at : rint(at);
      const bool is_near = at >= (kLinear ? -1 : 0) && at < last + 1;
      misses |= !is_near;
      cells[a] = is_near && at >= 0 ? int(at) : -1;
      fractions[a] = is_near ? at - cells[a] : 0;
      slopes[a] = slope;
    }
    misses |= is_nan;
  }

  // Bit a of a corner says that it is the second along axis a. Returns -1 outside the image.
  CK_DEVICE int cell(const SampleParams& params, int corner) const {
    unsigned index = 0;
    bool is_inside = !misses;
#pragma unroll
    for (int a = kRank - 1; a >= 0; --a) {
      const unsigned at = cells[a] + (corner >> a & 1), size = params.sizes[a].value;
      is_inside &= at < size;
      index = index * size + at;
    }
    return is_inside ? int(index) : -1;
  }

  // A corner's weight, without the factor of axis `skipped`.
  CK_DEVICE Real weight(int corner, int skipped = -1) const {
    Real product = 1;
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      if (kLinear && a != skipped) product *= corner >> a & 1 ? fractions[a] : 1 - fractions[a];
    }
    return product;
  }
};

// One vector of channels in one image of an array, which has `pixels` in each.
template <class T, class Index, int kVector, bool kChannelsLast> class ImageChannels {
 public:
  CK_DEVICE ImageChannels(const SampleParams& params, Index pixels, Index image, Index vector)
      : vector_{pixels, Index(params.channels) - 1 - vector * kVector},
        pixel_stride_(kChannelsLast ? params.channels : 1),
        first_(image * Index(params.channels) * pixels +
               vector * kVector * (kChannelsLast ? 1 : pixels)) {}

  CK_DEVICE Pack<T, kVector> load(const T* array, Index pixel) const {
    return vector_.load(array + (first_ + pixel * pixel_stride_));
  }

  CK_DEVICE void store(T* array, Index pixel, const Compute<T> (&values)[kVector]) const {
    vector_.store(array + (first_ + pixel * pixel_stride_), narrowed<T>(values));
  }

  CK_DEVICE bool has_channel(int i) const { return kChannelsLast || i <= vector_.last; }

 private:
  ChannelVector<T, Index, kVector, kChannelsLast> vector_;
  Index pixel_stride_, first_;
};

// A pixel and a vector of its channels. Consecutive indices are neighbours in memory.
template <bool kChannelsLast, class Index> struct WorkItem {
  Index image, vector, pixel;

  CK_DEVICE WorkItem(const SampleParams& params, const Divisor& pixels, Index index) {
    if (kChannelsLast) vector = take_digit(index, params.vectors);
    pixel = take_digit(index, pixels);
    if (!kChannelsLast) vector = take_digit(index, params.vectors);
    image = index;
  }
};

}  // namespace ck
