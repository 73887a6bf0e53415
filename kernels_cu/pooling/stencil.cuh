// A window that is known at compile time, and the tile of results that one thread makes with it.
#pragma once
#include "common/taps.cuh"
#include "pooling/windows.cuh"

namespace ck {

// At least 1, even for an output past the end.
template <class Taps, class Index> CK_DEVICE int counted_taps(const Axis& axis, Index output) {
  const int before = Taps::taps_before(output, Index(axis.counted_start));
  const int through = Taps::taps_before(output, Index(axis.counted_stop));
  return Taps::kWindow == 1 ? 1 : max(through - before, 1);
}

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
    return counted_taps<D>(planes.axes[0], output.at[0]) *
           counted_taps<H>(planes.axes[1], output.at[1]) *
           counted_taps<W>(planes.axes[2], output.at[2]);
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
