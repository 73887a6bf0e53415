// The weights that link each tile to its patch: weights[tile, patch's pixel, tile's pixel].
// The tiles hold targets for y, and sources for dx. Their pixels past the image get weight 0, and
// so do the rows that pad a patch to `padded_k` pixels.
//
// A thread walks one row of the patch for one pixel of the tile, so the writes are coalesced.
// The reads are not, but its neighbours use the rest of each sector within a few steps.
#include "psa/windowed/target_weights.cuh"

namespace ck {

template <class T, bool kSoftmax, bool kTilesOwn, bool kTilesAreTargets>
CK_KERNEL psa_patch_weights(const T* attention, const Compute<T>* stats, Compute<T>* weights,
                            AttentionStrides strides, MaskGeometry window, HaloTiling tiling,
                            TileRange tiles, int padded_k, Compute<T> scale) {
  using Real = Compute<T>;
  using Weights = TargetWeights<Real, kSoftmax>;
  const int pixels = tile_pixels(tiling), width = tiling.cols.patch;
  const int64 tasks = tiles.length * tiling.rows.patch * pixels;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const Point in_tile = take_point(index, tiling.rows.tile, tiling.cols.tile);
    const int row = take_digit(index, tiling.rows.patch);
    Real* column =
        weights + index * padded_k * pixels + in_tile.row * tiling.cols.tile + in_tile.col;
    Real* line = column + int64(row) * width * pixels;
    const TilePosition place = position_of(tiling, tiles.first + index);
    const Point tile_pixel = place.tile + in_tile;
#pragma unroll 1
    for (int k = patch_pixels(tiling) + row; k < padded_k; k += tiling.rows.patch) {
      column[int64(k) * pixels] = 0;
    }

#pragma unroll 1
    for (int first = 0; first < width; first += kUnroll) {
      Loaded<T> stored[kUnroll] = {};
      Weights targets[kUnroll];
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) {
        targets[i] = {0, 0};
        if (first + i >= width || !is_on_image(tiling, tile_pixel)) continue;
        const Point patch_pixel = place.patch + Point{row, first + i};
        const Point owner = kTilesOwn ? tile_pixel : patch_pixel;
        const Point target = kTilesAreTargets ? tile_pixel : patch_pixel;
        const Point cell =
            window.centre + (kTilesOwn ? patch_pixel - tile_pixel : tile_pixel - patch_pixel);
        targets[i] = Weights::of(stats, pixel_offset(tiling, place.image, target), scale);
        if (holds(window.mask, cell)) {
          stored[i] = as_loaded(attention[cell_offset(window, strides, place.image, owner, cell)]);
        }
      }
#pragma unroll
      for (int i = 0; i < kUnroll; ++i, line += pixels) {
        if (first + i < width) *line = targets[i].weight(widen_loaded<T>(stored[i]));
      }
    }
  }
}

}  // namespace ck
