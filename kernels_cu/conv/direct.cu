// Convolution by its definition, for arrays of any strides and windows of any size.
// Each term costs two reads, so this is for checking the other kernels and for what they refuse.
#include "common/activations.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"
#include "conv/geometry.cuh"
#include "conv/partials.cuh"

namespace ck {

// The six axes of Strides.
struct Extents {
  int64 size;
  Divisor axes[6];
};

struct Direct {
  Slide slides[3];
  Extents targets;
  Extents weights;
  Strides source_strides;
  Strides target_strides;
  Strides weight_strides;
};

struct Coordinates {
  int64 outer[3];
  int64 cells[3];

  static CK_DEVICE Coordinates of(int64 index, const Extents& extents) {
    Coordinates at;
#pragma unroll
    for (int a = 2; a >= 0; --a) at.cells[a] = take_digit(index, extents.axes[3 + a]);
#pragma unroll
    for (int a = 2; a >= 0; --a) at.outer[a] = take_digit(index, extents.axes[a]);
    return at;
  }

  CK_DEVICE int64 offset(const Strides& strides) const {
    int64 sum = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) sum += outer[a] * strides.outer[a] + cells[a] * strides.cells[a];
    return sum;
  }
};

// The source element that a weight joins to a target element, or null.
template <bool kTransposed, class T>
CK_DEVICE const T* source_of(const T* source, const Direct& direct, const Coordinates& target,
                             const Coordinates& weight) {
  Coordinates at{{target.outer[0], target.outer[1], weight.outer[2]}, {}};
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    at.cells[a] = source_cell<kTransposed>(direct.slides[a], target.cells[a], weight.cells[a]);
    if (at.cells[a] < 0) return nullptr;
  }
  return source + at.offset(direct.source_strides);
}

// y or dx. One thread for each element.
template <class T, class Out, class Function, bool kTransposed>
CK_KERNEL conv_direct(const T* source, const T* w, const T* bias, Out* target, const Direct& direct,
                      Compute<T> first, Compute<T> second, VirtualBlock vblock) {
  const int64 channels = direct.weights.axes[2].value;
  for (int64 index = global_thread(vblock); index < direct.targets.size; index += grid_threads(vblock)) {
    const auto at = Coordinates::of(index, direct.targets);
    const int64 channel = at.outer[1] * direct.targets.axes[2].value + at.outer[2];
    KahanSum<Compute<T>> sum;
    Coordinates weight{{at.outer[1], at.outer[2], 0}, {}};
    auto& tap = weight.cells;
    for (tap[0] = 0; tap[0] < direct.slides[0].window; ++tap[0]) {
      for (tap[1] = 0; tap[1] < direct.slides[1].window; ++tap[1]) {
        for (tap[2] = 0; tap[2] < direct.slides[2].window; ++tap[2]) {
          const T* cell = source_of<kTransposed>(source, direct, at, weight);
          const T* factors = w + weight.offset(direct.weight_strides);
          if (kTransposed && !cell) continue;
          for (int64 c = 0; c < channels; ++c) {
            const auto value = cell ? widen(cell[c * direct.source_strides.outer[2]]) : 0;
            sum.add(value, widen(factors[c * direct.weight_strides.outer[2]]));
          }
        }
      }
    }
    const auto total = ieee_add(sum.total, bias ? widen(bias[channel]) : 0);
    target[at.offset(direct.target_strides)] = narrow<Out>(Function{{first, second}}.value(total));
  }
}

// Partial sums of dw, for sum_parts.cu. One warp for each weight and each `part_length` pixels.
// `targets` counts the pixels of dy alone, with one group of one channel.
template <class T>
CK_KERNEL conv_direct_weights(const T* x, const T* dy, Compute<T>* partials, const Direct& direct,
                              int64 parts, int64 part_length, PartShape part_shape, VirtualBlock vblock) {
  const int64 warps = parts * direct.weights.size;
  for (int64 warp = global_thread(vblock) / 32; warp < warps; warp += grid_threads(vblock) / 32) {
    const int64 part = warp / direct.weights.size;
    const auto weight = Coordinates::of(warp % direct.weights.size, direct.weights);
    const int64 stop = min((part + 1) * part_length, direct.targets.size);
    KahanSum<Compute<T>> sum;
    for (int64 pixel = part * part_length + threadIdx.x % 32; pixel < stop; pixel += 32) {
      auto at = Coordinates::of(pixel, direct.targets);
      at.outer[1] = weight.outer[0];
      at.outer[2] = weight.outer[1];
      const T* cell = source_of<false>(x, direct, at, weight);
      sum.add(cell ? widen(*cell) : 0, widen(dy[at.offset(direct.target_strides)]));
    }
    const auto total = reduce_lanes<32>(sum.total, IeeePlus{});
    const int64 offset = weight.offset(direct.weight_strides);
    if (threadIdx.x % 32 == 0) write_partial(partials, part_shape, part, offset, total);
  }
}

}  // namespace ck
