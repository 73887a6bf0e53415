// The weights that link each tile to its patch: weights[tile, patch's pixel, tile's pixel].
// The tiles hold targets for y, and sources for dx. Their pixels past the image get weight 0, and
// so do the rows that pad a patch to `depth` pixels.
//
// A thread walks one row of the patch for one pixel of the tile, so the writes are coalesced.
// The reads are not, but its neighbours use the rest of each sector within a few steps.
#include "psa/windowed/masks.cuh"

namespace ck {

template <class T, bool kSoftmax, bool kTilesOwn, bool kTilesAreTargets>
CK_KERNEL psa_patch_weights(const T* attention, const Compute<T>* shares, Compute<T>* weights,
                            AttentionStrides strides, Window window, Cover cover, TileRange tiles,
                            int depth, Compute<T> scale) {
  using Real = Compute<T>;
  using Weights = Share<Real, kSoftmax>;
  const int pixels = tile_pixels(cover), width = cover.cols.patch;
  const int64 tasks = tiles.length * cover.rows.patch * pixels;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const Point in_tile = take_point(index, cover.rows.tile, cover.cols.tile);
    const int row = take_digit(index, cover.rows.patch);
    Real* column = weights + index * depth * pixels + in_tile.row * cover.cols.tile + in_tile.col;
    Real* line = column + int64(row) * width * pixels;
    const Place place = place_of(cover, tiles.first + index);
    const Point near = place.tile + in_tile;
#pragma unroll 1
    for (int k = patch_pixels(cover) + row; k < depth; k += cover.rows.patch) {
      column[int64(k) * pixels] = 0;
    }

#pragma unroll 1
    for (int first = 0; first < width; first += kBatch) {
      Loaded<T> stored[kBatch] = {};
      Weights share[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        share[i] = {0, 0};
        if (first + i >= width || !is_on_image(cover, near)) continue;
        const Point far = place.patch + Point{row, first + i};
        const Point owner = kTilesOwn ? near : far, target = kTilesAreTargets ? near : far;
        const Point cell = window.centre + (kTilesOwn ? far - near : near - far);
        share[i] = Weights::of(shares, pixel_offset(cover, place.image, target), scale);
        if (holds(window.mask, cell)) {
          stored[i] = as_loaded(attention[cell_offset(window, strides, place.image, owner, cell)]);
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i, line += pixels) {
        if (first + i < width) *line = share[i].weight(widen_loaded<T>(stored[i]));
      }
    }
  }
}

}  // namespace ck
