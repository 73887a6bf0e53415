// Unbiased rounding of weights to a half type.
//
// The pixels outside a window share one weight. Rounded to nearest they would all err the same
// way, and bias the product. So each weight goes to one of its two neighbours, by noise that takes
// each of 32 levels once in every row and column of a tile, and finer levels from tile to tile.
#pragma once
#include "common/tile.cuh"

namespace ck {

// A value that T holds is unchanged, and so is everything when T is float or double.
// Requires the values to be results of arithmetic, so that a NaN is the GPU's own.
template <class T> CK_DEVICE void dither_tile(Tile<Compute<T>>& tile, Corner corner) {
  if constexpr (sizeof(T) == 2) {
    constexpr int kDropped = kSame<T, Half> ? 13 : 16, kFine = kDropped - 5;
    const unsigned fine = (corner.row * 0x9e3779b9u + corner.col * 0x6a09e667u) >> (32 - kFine);
    const unsigned noise = opaque(lane_index() << kFine | fine);
#pragma unroll
    for (int row = 0; row < kTile; ++row) {
      // That NaN is the largest int, and `max` keeps the sum from wrapping it around.
      const unsigned bits = __float_as_uint(tile[row]);
      const unsigned raised = max(int(bits + (noise ^ row << kFine)), int(bits));
      tile[row] = __uint_as_float(raised >> kDropped << kDropped);
    }
  }
}

}  // namespace ck
