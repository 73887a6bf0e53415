// col2im, as a gather: each output adds up one channel of `columns` for each tap that reaches it.
// `columns` has the input's pixels, and a channel for each output channel and tap.
#include "common/activations.cuh"
#include "common/virtual_block.cuh"
#include "conv/view.cuh"

namespace ck {

// Strides are those of (image, channel, depth, height, width).
struct Col2imParams {
  ConvAxis axes[3];
  Divisor dilations[3];
  Divisor output_sizes[3];
  Divisor channels;
  int64 size;
  int64 column_strides[5];
  int64 output_strides[5];
};

// Calls `visit(input, tap)` for each pair along an axis that reaches an output.
template <bool kTransposed, class Index, class Visit>
CK_DEVICE void for_each_tap(const Col2imParams& params, int a, Index output, Visit visit) {
  const ConvAxis& axis = params.axes[a];
  if constexpr (kTransposed) {
    // With a wide stride, far fewer windows hold an output than there are taps.
    const Index reach = Index(axis.window - 1) * Index(axis.dilation);
    const Index at = output + Index(axis.pad);
    Index input = min(divide(at, axis.stride).quotient, Index(axis.input_size) - 1);
#pragma unroll 1
    for (; input >= 0 && at - input * Index(axis.stride.value) <= reach; --input) {
      const auto [tap, miss] = divide(at - input * Index(axis.stride.value), params.dilations[a]);
      if (miss == 0) visit(input, tap);
    }
  } else {
#pragma unroll 1
    for (Index tap = 0; tap < Index(axis.window); ++tap) {
      const Index input = input_position<false>(axis, output, tap);
      if (input >= 0) visit(input, tap);
    }
  }
}

template <class T, class Out, class Bias, class Index, class Function, bool kTransposed>
CK_KERNEL col2im(const Compute<T>* columns, const Bias* bias, Out* output,
                 const Col2imParams& params, Compute<T> first, Compute<T> second,
                 VirtualBlock vblock) {
  if (global_thread(vblock) >= params.size) return;
  Index image = global_thread(vblock), at[3];
#pragma unroll
  for (int a = 2; a >= 0; --a) {
    at[a] = take_digit(image, params.output_sizes[a]);
    output += at[a] * Index(params.output_strides[2 + a]);
  }
  const Index channel = take_digit(image, params.channels);
  const auto stride = [&](int axis) { return Index(params.column_strides[axis]); };
  const auto window = [&](int a) { return Index(params.axes[a].window); };

  Compute<T> sum = bias ? widen(bias[channel]) : 0;
  for_each_tap<kTransposed>(params, 0, at[0], [&](Index d, Index depth_tap) {
    for_each_tap<kTransposed>(params, 1, at[1], [&](Index h, Index row_tap) {
      const Index taps = ((channel * window(0) + depth_tap) * window(1) + row_tap) * window(2);
      const Index row = image * stride(0) + taps * stride(1) + d * stride(2) + h * stride(3);
      for_each_tap<kTransposed>(params, 2, at[2], [&](Index w, Index tap) {
        sum = ieee_add(sum, columns[row + tap * stride(1) + w * stride(4)]);
      });
    });
  });
  output += image * Index(params.output_strides[0]) + channel * Index(params.output_strides[1]);
  *output = narrow<Out>(Function{{first, second}}.value(sum));
}

}  // namespace ck
