// Arrays and window axes, for the kernels that work out coordinates.
#pragma once
#include "common/divisor.cuh"

namespace ck {

// In elements. Images are (image, group, channel, cells...), and weights are (group, the target's
// channel, the source's channel, taps...).
struct Strides {
  int64 outer[3];
  int64 cells[3];
};

// Tap k of output o lies at cell `o * stride - low + k * dilation`.
struct Slide {
  Divisor stride;
  int64 dilation;
  int64 low;
  int64 window;
  int64 source_size;
};

// The source cell that a tap joins to a target cell, or -1. With kTransposed, the source holds the
// window's outputs.
template <bool kTransposed, class Index>
CK_DEVICE Index source_cell(const Slide& slide, Index target, Index tap) {
  const Index shift = tap * Index(slide.dilation) - Index(slide.low);
  Index cell = kTransposed ? target - shift : target * Index(slide.stride.value) + shift;
  if (kTransposed && cell >= 0) {
    const Division<Index> steps = divide(cell, slide.stride);
    cell = steps.remainder == 0 ? steps.quotient : -1;
  }
  return cell >= 0 && cell < Index(slide.source_size) ? cell : -1;
}

}  // namespace ck
