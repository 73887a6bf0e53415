// Direct convolution, for arrays of any strides and windows of any size.
// Each multiply-add costs two loads, so this runs only when asked for, to check the others.
#include "common/activations.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"
#include "conv/partials.cuh"
#include "conv/view.cuh"

namespace ck {

// The six axes of ViewStrides.
struct ViewShape {
  int64 size;
  Divisor extents[6];
};

struct DirectParams {
  ConvAxis axes[3];
  ViewShape output_shape;
  ViewShape weight_shape;
  ViewStrides input_strides;
  ViewStrides output_strides;
  ViewStrides weight_strides;
};

struct ViewCoord {
  int64 outer[3];
  int64 spatial[3];

  static CK_DEVICE ViewCoord of(int64 index, const ViewShape& shape) {
    ViewCoord at;
#pragma unroll
    for (int a = 2; a >= 0; --a) at.spatial[a] = take_digit(index, shape.extents[3 + a]);
#pragma unroll
    for (int a = 2; a >= 0; --a) at.outer[a] = take_digit(index, shape.extents[a]);
    return at;
  }

  CK_DEVICE int64 offset(const ViewStrides& strides) const {
    int64 sum = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      sum += outer[a] * strides.outer[a] + spatial[a] * strides.spatial[a];
    }
    return sum;
  }
};

// The input element that an output element reads through a weight, or null.
template <bool kTransposed, class T>
CK_DEVICE const T* input_element(const T* input, const DirectParams& params,
                                 const ViewCoord& output, const ViewCoord& weight) {
  ViewCoord at{{output.outer[0], output.outer[1], weight.outer[2]}, {}};
#pragma unroll
  for (int a = 0; a < 3; ++a) {
    at.spatial[a] =
        input_position<kTransposed>(params.axes[a], output.spatial[a], weight.spatial[a]);
    if (at.spatial[a] < 0) return nullptr;
  }
  return input + at.offset(params.input_strides);
}

// fprop or dgrad. One thread for each output element.
template <class T, class Out, class Bias, class Function, bool kTransposed>
CK_KERNEL conv_direct(const T* input, const T* w, const Bias* bias, Out* output,
                      const DirectParams& params, Compute<T> first, Compute<T> second,
                      VirtualBlock vblock) {
  const int64 channels = params.weight_shape.extents[2].value;
  for (int64 i = global_thread(vblock); i < params.output_shape.size; i += grid_threads(vblock)) {
    const auto at = ViewCoord::of(i, params.output_shape);
    const int64 channel = at.outer[1] * params.output_shape.extents[2].value + at.outer[2];
    KahanSum<Compute<T>> sum;
    ViewCoord weight{{at.outer[1], at.outer[2], 0}, {}};
    auto& tap = weight.spatial;
    for (tap[0] = 0; tap[0] < params.axes[0].window; ++tap[0]) {
      for (tap[1] = 0; tap[1] < params.axes[1].window; ++tap[1]) {
        for (tap[2] = 0; tap[2] < params.axes[2].window; ++tap[2]) {
          const T* pixel = input_element<kTransposed>(input, params, at, weight);
          const T* weights = w + weight.offset(params.weight_strides);
          if (kTransposed && !pixel) continue;
          for (int64 c = 0; c < channels; ++c) {
            const auto value = pixel ? widen(pixel[c * params.input_strides.outer[2]]) : 0;
            sum.add(value, widen(weights[c * params.weight_strides.outer[2]]));
          }
        }
      }
    }
    const auto total = ieee_add(sum.total, bias ? widen(bias[channel]) : 0);
    output[at.offset(params.output_strides)] = narrow<Out>(Function{{first, second}}.value(total));
  }
}

// wgrad, into a split-K workspace. One warp for each weight and each slice of `slice_k` pixels.
// `output_shape` has the pixels of dy alone, with one group of one channel.
template <class T>
CK_KERNEL conv_direct_wgrad(const T* x, const T* dy, Compute<T>* workspace,
                            const DirectParams& params, int64 slices, int64 slice_k,
                            SliceShape slice_shape, VirtualBlock vblock) {
  const int64 warps = slices * params.weight_shape.size;
  for (int64 warp = global_thread(vblock) / 32; warp < warps; warp += grid_threads(vblock) / 32) {
    const int64 slice = warp / params.weight_shape.size;
    const auto weight = ViewCoord::of(warp % params.weight_shape.size, params.weight_shape);
    const int64 stop = min((slice + 1) * slice_k, params.output_shape.size);
    KahanSum<Compute<T>> sum;
    for (int64 pixel = slice * slice_k + threadIdx.x % 32; pixel < stop; pixel += 32) {
      auto at = ViewCoord::of(pixel, params.output_shape);
      at.outer[1] = weight.outer[0];
      at.outer[2] = weight.outer[1];
      const T* element = input_element<false>(x, params, at, weight);
      sum.add(element ? widen(*element) : 0, widen(dy[at.offset(params.output_strides)]));
    }
    const auto total = reduce_lanes<32>(sum.total, IeeePlus{});
    const int64 offset = weight.offset(params.weight_strides);
    if (threadIdx.x % 32 == 0) write_partial(workspace, slice_shape, slice, offset, total);
  }
}

}  // namespace ck
