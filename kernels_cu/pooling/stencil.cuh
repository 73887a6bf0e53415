// A window that is known at compile time, and the tile of results that one thread makes with it.
//
// The target is the array that is written, and the source the one that is read: y and x in the
// forward pass, dx and dy in the backward one. Tiles step through both by whole cells, so which
// source cell feeds which target cell, through which tap, is the same for every thread.
#pragma once
#include "pooling/windows.cuh"

namespace ck {

CK_DEVICE constexpr int floor_div(int a, int b) { return a / b - (a % b < 0); }

// One axis. Cells are counted from the tile's corner. Backward, a tile must be whole strides.
template <int kTaps, int kStride, int kDilation, int kPad, int kCells, bool kBackward> struct Taps {
  static constexpr int kWindow = kTaps, kTile = kCells, kReach = (kWindow - 1) * kDilation;
  // The source cells that a tile needs, and how far they lie from those of the next.
  static constexpr int kFirst = kBackward ? -floor_div(kReach - kPad, kStride) : -kPad;
  static constexpr int kLast =
      kBackward ? (kTile - 1 + kPad) / kStride : (kTile - 1) * kStride - kPad + kReach;
  static constexpr int kStep = kBackward ? kTile / kStride : kTile * kStride;

  // The tap that joins two cells, or -1.
  static CK_DEVICE int tap(int target, int source) {
    const int gap = kPad + (kBackward ? target - source * kStride : source - target * kStride);
    return gap >= 0 && gap <= kReach && gap % kDilation == 0 ? gap / kDilation : -1;
  }

  // How many of an output's taps lie before a cell.
  template <class Index> static CK_DEVICE int taps_before(Index output, Index cell) {
    const Index gap = min(max(cell + kPad - output * kStride, Index(0)), Index(kReach + 1));
    return (unsigned(gap) + kDilation - 1) / kDilation;
  }

  template <class Index> static CK_DEVICE int first_tap(Index output) {
    return kPad ? taps_before(output, Index(0)) : 0;
  }

  // At least 1, even for an output past the end.
  template <class Index> static CK_DEVICE int counted(const Axis& axis, Index output) {
    const int before = taps_before(output, Index(axis.counted_start));
    return kWindow == 1 ? 1 : max(taps_before(output, Index(axis.counted_stop)) - before, 1);
  }
};

// An access moves kChannels channels of one cell or, in C order, several cells of a row.
// Those packs must divide the row's length and the tiles' step.
template <class D, class H, class W, int kAxes, int kChannelPack, int kSourceCells,
          int kTargetCells>
struct Stencil {
  using Depth = D;
  using Height = H;
  using Width = W;
  static constexpr int kRank = kAxes, kChannels = kChannelPack, kLayers = kChannels ? kChannels : 1;
  static constexpr int kSourcePack = kSourceCells, kTargetPack = kTargetCells;
  static constexpr int kWindow = D::kWindow * H::kWindow * W::kWindow;

  static CK_DEVICE int tap(int d, int h, int w) { return (d * H::kWindow + h) * W::kWindow + w; }

  template <class Index> static CK_DEVICE int first_tap(const Place<Index>& output) {
    return tap(D::first_tap(output.at[0]), H::first_tap(output.at[1]), W::first_tap(output.at[2]));
  }

  template <class Index>
  static CK_DEVICE int counted(const Planes& planes, const Place<Index>& output) {
    return D::counted(planes.axes[0], output.at[0]) * H::counted(planes.axes[1], output.at[1]) *
           W::counted(planes.axes[2], output.at[2]);
  }

  template <class Index>
  static CK_DEVICE Place<Index> source(const Place<Index>& tile, int d, int h, int w) {
    const auto& at = tile.at;
    return {tile.plane, {at[0] * D::kStep + d, at[1] * H::kStep + h, at[2] * W::kStep + w},
            tile.channel};
  }

  template <class Index>
  static CK_DEVICE Place<Index> target(const Place<Index>& tile, int d, int h, int w) {
    const auto& at = tile.at;
    return {tile.plane, {at[0] * D::kTile + d, at[1] * H::kTile + h, at[2] * W::kTile + w},
            tile.channel};
  }
};

}  // namespace ck
