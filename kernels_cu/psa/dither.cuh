// Dithered (unbiased) rounding of weights to a half type.
//
// The pixels outside a window share one weight. Rounded to nearest they would all err the same way,
// and bias the GEMM. So noise is added before truncation. Its top five bits take each value once in
// every row and column of a tile, and its lower bits vary from tile to tile.
#pragma once
#include "common/warp_tile.cuh"

namespace ck {

// A value that T represents is unchanged, and so is everything when T is float or double. Requires
// the values to be results of arithmetic, so that any NaN is the canonical one.
template <class T> CK_DEVICE void dither_tile(WarpTile<Compute<T>>& tile, TileOrigin origin) {
  if constexpr (sizeof(T) == 2) {
    constexpr int kDropped = kSame<T, Half> ? 13 : 16, kFine = kDropped - 5;
    const unsigned fine = (origin.row * 0x9e3779b9u + origin.col * 0x6a09e667u) >> (32 - kFine);
    const unsigned noise = opaque(lane_index() << kFine | fine);
#pragma unroll
    for (int row = 0; row < kWarpTile; ++row) {
      // That NaN is the largest int, and `max` keeps the sum from wrapping it around.
      const unsigned bits = __float_as_uint(tile[row]);
      const unsigned raised = max(int(bits + (noise ^ row << kFine)), int(bits));
      tile[row] = __uint_as_float(raised >> kDropped << kDropped);
    }
  }
}

}  // namespace ck
