// Arrays and window axes, for the kernels that work out coordinates themselves.
//
// The input is the array that is read and the output the one that is written: x and y in fprop,
// dy and dx in dgrad (kTransposed). wgrad reads both, as x and dy.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// In elements. The outer axes of images are (image, group, channel), and those of weights are
// (group, output channel, input channel).
struct ViewStrides {
  int64 outer[3];
  int64 spatial[3];
};

// Tap k of y[i] reads x[i * stride - pad + k * dilation].
struct ConvAxis {
  Divisor stride;
  int64 dilation;
  int64 pad;
  int64 window;
  int64 input_size;
};

// The input position that an output position reads through a tap, or -1 if there is none.
template <bool kTransposed, class Index>
CK_DEVICE Index input_position(const ConvAxis& axis, Index output, Index tap) {
  const Index shift = tap * Index(axis.dilation) - Index(axis.pad);
  Index input = kTransposed ? output - shift : output * Index(axis.stride.value) + shift;
  if (kTransposed && input >= 0) {
    const Division<Index> steps = divide(input, axis.stride);
    input = steps.remainder == 0 ? steps.quotient : -1;
  }
  return input >= 0 && input < Index(axis.input_size) ? input : -1;
}

}  // namespace ck
