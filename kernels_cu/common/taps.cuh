// One axis of a window that is known at compile time, and of a thread's tile of outputs.
//
// The input is the array that is read and the output the one that is written: x and y forward, dy
// and dx backward. Tiles step through both by whole pixels, so which input feeds which output,
// through which tap, is the same for every thread.
#pragma once
#include "common/types.cuh"

namespace ck {

CK_DEVICE constexpr int floor_div(int a, int b) { return a / b - (a % b < 0); }

// Positions are relative to the tile's origin. Backward, a tile must be a multiple of the stride.
template <int kTaps, int kStride, int kDilation, int kPad, int kOutputs, bool kBackward>
struct Taps {
  static constexpr int kWindow = kTaps, kTile = kOutputs, kReach = (kWindow - 1) * kDilation;
  // The first and the last input that a tile reads, and the step to those of the next tile.
  static constexpr int kFirst = kBackward ? -floor_div(kReach - kPad, kStride) : -kPad;
  static constexpr int kLast =
      kBackward ? (kTile - 1 + kPad) / kStride : (kTile - 1) * kStride - kPad + kReach;
  static constexpr int kStep = kBackward ? kTile / kStride : kTile * kStride;

  // The tap through which an output reads an input, or -1.
  static CK_DEVICE constexpr int tap(int out, int in) {
    const int gap = kPad + (kBackward ? out - in * kStride : in - out * kStride);
    return gap >= 0 && gap <= kReach && gap % kDilation == 0 ? gap / kDilation : -1;
  }

  // The input that an output reads through tap k. Backward, not every tap has one.
  static CK_DEVICE constexpr int input(int out, int k) {
    const int shift = k * kDilation - kPad;
    return kBackward ? (out - shift) / kStride : out * kStride + shift;
  }

  static CK_DEVICE constexpr bool has_input(int out, int k) { return tap(out, input(out, k)) == k; }

  // Whether the tile reads any input from `first` up to `stop`. Dilation leaves wide gaps.
  static CK_DEVICE constexpr bool reads_any(int first, int stop) {
    for (int n = 0; n < kTile * kWindow; ++n) {
      const int in = input(n / kWindow, n % kWindow);
      if (first <= in && in < stop && has_input(n / kWindow, n % kWindow)) return true;
    }
    return false;
  }

  // In whole-image positions: how many taps of a window lie before `position` of x.
  template <class Index> static CK_DEVICE int taps_before(Index window, Index position) {
    const Index gap = min(max(position + kPad - window * kStride, Index(0)), Index(kReach + 1));
    return (unsigned(gap) + kDilation - 1) / kDilation;
  }

  // A window's first tap that is not in the low padding.
  template <class Index> static CK_DEVICE int first_tap(Index window) {
    return kPad ? taps_before(window, Index(0)) : 0;
  }
};

}  // namespace ck
