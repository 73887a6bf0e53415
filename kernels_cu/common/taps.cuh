// One axis of a window that is known at compile time, and a thread's tile of results along it.
//
// The target is the array that is written, and the source the one that is read: y and x in the
// forward pass, dx and dy in the backward one. Tiles step through both by whole cells, so which
// source cell feeds which target cell, through which tap, is the same for every thread.
#pragma once
#include "common/types.cuh"

namespace ck {

CK_DEVICE constexpr int floor_div(int a, int b) { return a / b - (a % b < 0); }

// Cells are counted from the tile's corner. Backward, a tile must be whole strides.
template <int kTaps, int kStride, int kDilation, int kPad, int kCells, bool kBackward> struct Taps {
  static constexpr int kWindow = kTaps, kTile = kCells, kReach = (kWindow - 1) * kDilation;
  // The source cells that a tile needs, and how far they lie from those of the next.
  static constexpr int kFirst = kBackward ? -floor_div(kReach - kPad, kStride) : -kPad;
  static constexpr int kLast =
      kBackward ? (kTile - 1 + kPad) / kStride : (kTile - 1) * kStride - kPad + kReach;
  static constexpr int kStep = kBackward ? kTile / kStride : kTile * kStride;

  // The tap that joins two cells, or -1.
  static CK_DEVICE constexpr int tap(int target, int source) {
    const int gap = kPad + (kBackward ? target - source * kStride : source - target * kStride);
    return gap >= 0 && gap <= kReach && gap % kDilation == 0 ? gap / kDilation : -1;
  }

  // The source cell that a tap joins to a target cell. Backward, not every tap has one.
  static CK_DEVICE constexpr int source(int target, int tap) {
    const int shift = tap * kDilation - kPad;
    return kBackward ? (target - shift) / kStride : target * kStride + shift;
  }

  static CK_DEVICE constexpr bool has_source(int target, int k) {
    return tap(target, source(target, k)) == k;
  }

  // Whether the tile needs any source cell from `first` up to `stop`. Dilation leaves wide gaps.
  static CK_DEVICE constexpr bool reads_any(int first, int stop) {
    for (int n = 0; n < kTile * kWindow; ++n) {
      const int cell = source(n / kWindow, n % kWindow);
      if (first <= cell && cell < stop && has_source(n / kWindow, n % kWindow)) return true;
    }
    return false;
  }

  // How many of an output's taps lie before a cell.
  template <class Index> static CK_DEVICE int taps_before(Index output, Index cell) {
    const Index gap = min(max(cell + kPad - output * kStride, Index(0)), Index(kReach + 1));
    return (unsigned(gap) + kDilation - 1) / kDilation;
  }

  template <class Index> static CK_DEVICE int first_tap(Index output) {
    return kPad ? taps_before(output, Index(0)) : 0;
  }
};

}  // namespace ck
