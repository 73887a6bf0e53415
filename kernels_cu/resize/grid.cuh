// What both passes share. Arrays are dense, as (images, depth, height, width, channels).
//
// A thread takes one pixel in kLayers layers, which share its coordinates. With kChannelsLast those
// are an aligned pack of channels. Otherwise there is one channel, and they are several images.
#pragma once
#include "common/divisor.cuh"
#include "common/pack.cuh"
#include "common/virtual_block.cuh"

namespace ck {

// Output i lies at cell `(i * step + start) / unit` of the input, in exact integers.
struct Scale {
  Divisor inputs;
  Divisor outputs;
  Divisor step;
  Divisor unit;
  int64 start;
};

struct Resizing {
  Scale axes[3];
  Divisor packs;  // Of channels.
  int64 images;
  int64 count;  // Of the pixels that threads take.
};

// In units, kept within the input.
template <class Index> CK_DEVICE Index position(const Scale& axis, Index output) {
  const Index last = Index(axis.inputs.value - 1) * Index(axis.unit.value);
  return min(max(output * Index(axis.step.value) + Index(axis.start), Index(0)), last);
}

template <class T, class Index, int kLayers, bool kChannelsLast> class Layers {
 public:
  using Real = Compute<T>;
  Index at[3];

  // `index` counts the pixels of the outputs, or else those of the inputs.
  CK_DEVICE Layers(const Resizing& grid, Index index, bool of_outputs) : grid_(grid) {
    channel_ = kChannelsLast ? take_digit(index, grid.packs) * kLayers : 0;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      at[a] = take_digit(index, of_outputs ? grid.axes[a].outputs : grid.axes[a].inputs);
    }
    image_ = kChannelsLast ? index : index * kLayers;
  }

  // Layers past the last image repeat it.
  CK_DEVICE void load(const T* array, bool of_outputs, Index d, Index h, Index w,
                      Real (&values)[kLayers]) const {
    array += offset(of_outputs, d, h, w);
    Pack<T, kLayers> pack;
    if constexpr (kChannelsLast) pack = load_vector<Pack<T, kLayers>>(array);
#pragma unroll
    for (int i = 0; i < kLayers; ++i) {
      if (!kChannelsLast) pack.values[i] = array[min(Index(i), last()) * pixels(of_outputs)];
      values[i] = widen(pack.values[i]);
    }
  }

  CK_DEVICE void store(T* array, bool of_outputs, const Real (&values)[kLayers]) const {
    array += offset(of_outputs, at[0], at[1], at[2]);
    Pack<T, kLayers> pack;
#pragma unroll
    for (int i = 0; i < kLayers; ++i) {
      pack.values[i] = narrow<T>(values[i]);
      if (!kChannelsLast && i <= last()) array[i * pixels(of_outputs)] = pack.values[i];
    }
    if constexpr (kChannelsLast) store_vector(array, pack);
  }

 private:
  CK_DEVICE Index last() const { return Index(grid_.images) - 1 - image_; }

  CK_DEVICE Index size(bool of_outputs, int a) const {
    return of_outputs ? grid_.axes[a].outputs.value : grid_.axes[a].inputs.value;
  }

  CK_DEVICE Index pixels(bool of) const { return size(of, 0) * size(of, 1) * size(of, 2); }

  CK_DEVICE Index offset(bool of, Index d, Index h, Index w) const {
    const Index pixel = ((image_ * size(of, 0) + d) * size(of, 1) + h) * size(of, 2) + w;
    return kChannelsLast ? pixel * Index(grid_.packs.value * kLayers) + channel_ : pixel;
  }

  const Resizing& grid_;
  Index image_, channel_;
};

}  // namespace ck
