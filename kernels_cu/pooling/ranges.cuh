// Which cells a window holds, and which windows hold a cell, worked out at run time.
#pragma once
#include "pooling/params.cuh"

namespace ck {

template <class Index> struct Range {
  Index start;
  Index stop;
};

// The windows along one axis. Tap k of an output lies at `origin + k * step`.
template <class Index, int kPool> struct AxisWindows {
  const PoolAxis& axis;

  static CK_DEVICE Index ceil_div(Index index, const Divisor& by) {
    return divide(index + Index(by.value) - 1, by).quotient;
  }

  // The cells of an axis of `to` cells that a cell of an axis of `from` cells touches.
  static CK_DEVICE Range<Index> scaled(Index cell, const Divisor& from, const Divisor& to) {
    const Index size = to.value;
    return {divide(cell * size, from).quotient, ceil_div((cell + 1) * size, from)};
  }

  CK_DEVICE Index step() const { return kPool == kAdaptiveMean ? 1 : axis.dilation.value; }

  CK_DEVICE Index origin(Index output) const {
    return kPool == kAdaptiveMean ? 0 : output * Index(axis.stride.value) - Index(axis.pad);
  }

  CK_DEVICE Range<Index> taps_within(Index output, Index start, Index stop) const {
    if (kPool == kAdaptiveMean) return scaled(output, axis.outputs, axis.inputs);
    return {ceil_div(max(start - origin(output), Index(0)), axis.dilation),
            min(ceil_div(stop - origin(output), axis.dilation), Index(axis.window))};
  }

  CK_DEVICE Range<Index> taps(Index output) const {
    return taps_within(output, 0, axis.inputs.value);
  }

  CK_DEVICE Index counted(Index output) const {
    if (kPool == kEvenMean) return axis.window;
    const Range<Index> range = taps_within(output, axis.counted_start, axis.counted_stop);
    return range.stop - range.start;
  }

  // The outputs whose windows span an input. With dilation, some of them skip it.
  CK_DEVICE Range<Index> outputs(Index input) const {
    if (kPool == kAdaptiveMean) return scaled(input, axis.inputs, axis.outputs);
    const Index padded = input + Index(axis.pad), reach = Index(axis.window - 1) * step();
    return {ceil_div(max(padded - reach, Index(0)), axis.stride),
            min(divide(padded, axis.stride).quotient + 1, Index(axis.outputs.value))};
  }

  // The tap that joins an output and an input, or -1.
  CK_DEVICE Index tap(Index output, Index input) const {
    if (kPool == kAdaptiveMean) {
      const Range<Index> range = taps(output);
      return input >= range.start && input < range.stop ? input : -1;
    }
    const Index gap = input - origin(output);
    const Division<Index> steps = divide(max(gap, Index(0)), axis.dilation);
    return gap < 0 || steps.remainder || steps.quotient >= Index(axis.window) ? -1 : steps.quotient;
  }
};

template <class Index>
CK_DEVICE Index tap_number(const PoolParams& params, Index d, Index h, Index w) {
  return (d * Index(params.axes[1].window) + h) * Index(params.axes[2].window) + w;
}

}  // namespace ck
