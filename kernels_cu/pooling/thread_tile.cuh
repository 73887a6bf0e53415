// The shape of a thread tile: the results that one thread computes, with a compile-time window.
#pragma once
#include "common/taps.cuh"
#include "pooling/params.cuh"

namespace ck {

// An average's divisor along one axis. It is at least 1, even for an output past the end.
template <class Taps, class Index> CK_DEVICE int counted_taps(const PoolAxis& axis, Index output) {
  const int before = Taps::taps_before(output, Index(axis.counted_start));
  const int through = Taps::taps_before(output, Index(axis.counted_stop));
  return Taps::kWindow == 1 ? 1 : max(through - before, 1);
}

// An access moves kChannels channels of one cell or, in C order, several cells of a row.
// Those packs must divide the row's length and the tiles' step.
template <class D, class H, class W, int kAxes, int kChannelPack, int kSourceCells,
          int kTargetCells>
struct PoolTileShape {
  using Depth = D;
  using Height = H;
  using Width = W;
  static constexpr int kRank = kAxes, kChannels = kChannelPack, kVector = kChannels ? kChannels : 1;
  static constexpr int kSourcePack = kSourceCells, kTargetPack = kTargetCells;
  static constexpr int kWindow = D::kWindow * H::kWindow * W::kWindow;

  static CK_DEVICE int tap(int d, int h, int w) { return (d * H::kWindow + h) * W::kWindow + w; }

  template <class Index> static CK_DEVICE int first_tap(const PoolCoord<Index>& output) {
    return tap(D::first_tap(output.at[0]), H::first_tap(output.at[1]), W::first_tap(output.at[2]));
  }

  template <class Index>
  static CK_DEVICE int counted(const PoolParams& params, const PoolCoord<Index>& output) {
    return counted_taps<D>(params.axes[0], output.at[0]) *
           counted_taps<H>(params.axes[1], output.at[1]) *
           counted_taps<W>(params.axes[2], output.at[2]);
  }

  template <class Index>
  static CK_DEVICE PoolCoord<Index> source(const PoolCoord<Index>& tile, int d, int h, int w) {
    const auto& at = tile.at;
    return {tile.plane,
            {at[0] * D::kStep + d, at[1] * H::kStep + h, at[2] * W::kStep + w},
            tile.channel};
  }

  template <class Index>
  static CK_DEVICE PoolCoord<Index> target(const PoolCoord<Index>& tile, int d, int h, int w) {
    const auto& at = tile.at;
    return {tile.plane,
            {at[0] * D::kTile + d, at[1] * H::kTile + h, at[2] * W::kTile + w},
            tile.channel};
  }
};

}  // namespace ck
