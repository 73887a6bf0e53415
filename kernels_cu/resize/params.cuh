// What both passes share. Arrays are dense, as (images, depth, height, width, channels).
//
// A thread computes kVector values at one pixel, which share the index arithmetic. With
// kChannelsLast they are an aligned pack of channels. Otherwise there is one channel, and they are
// of consecutive images.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// Output i lies at cell `(i * step + start) / unit` of the input, in exact integers.
struct AxisScale {
  Divisor inputs;
  Divisor outputs;
  Divisor step;
  Divisor unit;
  int64 start;
};

struct ResizeParams {
  AxisScale axes[3];
  Divisor packs;  // Of channels.
  int64 images;
  int64 count;  // Of the pixels that threads take.
};

// An output's position in the input, multiplied by `axis.unit` and clamped.
template <class Index> CK_DEVICE Index position(const AxisScale& axis, Index output) {
  const Index last = Index(axis.inputs.value - 1) * Index(axis.unit.value);
  return min(max(output * Index(axis.step.value) + Index(axis.start), Index(0)), last);
}

template <class T, class Index, int kVector, bool kChannelsLast> class PixelVector {
 public:
  using Real = Compute<T>;
  Index at[3];

  // `index` counts the pixels of the outputs, or else those of the inputs.
  CK_DEVICE PixelVector(const ResizeParams& params, Index index, bool of_outputs)
      : params_(params) {
    channel_ = kChannelsLast ? take_digit(index, params.packs) * kVector : 0;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      at[a] = take_digit(index, of_outputs ? params.axes[a].outputs : params.axes[a].inputs);
    }
    image_ = kChannelsLast ? index : index * kVector;
  }

  // Entries past the last image repeat it.
  CK_DEVICE void load(const T* array, bool of_outputs, Index d, Index h, Index w,
                      Real (&values)[kVector]) const {
    array += offset(of_outputs, d, h, w);
    Pack<T, kVector> pack;
    if constexpr (kChannelsLast) pack = load_vector<Pack<T, kVector>>(array);
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if (!kChannelsLast) pack.values[i] = array[min(Index(i), last()) * pixels(of_outputs)];
      values[i] = widen(pack.values[i]);
    }
  }

  CK_DEVICE void store(T* array, bool of_outputs, const Real (&values)[kVector]) const {
    array += offset(of_outputs, at[0], at[1], at[2]);
    Pack<T, kVector> pack;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      pack.values[i] = narrow<T>(values[i]);
      if (!kChannelsLast && i <= last()) array[i * pixels(of_outputs)] = pack.values[i];
    }
    if constexpr (kChannelsLast) store_vector(array, pack);
  }

 private:
  CK_DEVICE Index last() const { return Index(params_.images) - 1 - image_; }

  CK_DEVICE Index size(bool of_outputs, int a) const {
    return of_outputs ? params_.axes[a].outputs.value : params_.axes[a].inputs.value;
  }

  CK_DEVICE Index pixels(bool of) const { return size(of, 0) * size(of, 1) * size(of, 2); }

  CK_DEVICE Index offset(bool of, Index d, Index h, Index w) const {
    const Index pixel = ((image_ * size(of, 0) + d) * size(of, 1) + h) * size(of, 2) + w;
    return kChannelsLast ? pixel * Index(params_.packs.value * kVector) + channel_ : pixel;
  }

  const ResizeParams& params_;
  Index image_, channel_;
};

}  // namespace ck
