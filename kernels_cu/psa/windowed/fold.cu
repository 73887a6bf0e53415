// Writes dattention for some tiles of owners, from gradient[tile, owner, patch's pixel]:
//   dattention[cell, owner] = kSoftmax ? (gradient - deltas[target]) * weight : gradient * scale
// A cell that points off the image gets 0. A thread walks one row of one owner's mask.
#include "psa/windowed/target_weights.cuh"

namespace ck {

template <class T, bool kSoftmax, bool kDistribute>
CK_KERNEL psa_patch_fold(const Compute<T>* gradient, const T* attention, const Compute<T>* stats,
                         const Compute<T>* deltas, T* dattention, AttentionStrides strides,
                         AttentionStrides result_strides, MaskGeometry window, HaloTiling tiling,
                         TileRange tiles, Compute<T> scale) {
  using Real = Compute<T>;
  using Weights = TargetWeights<Real, kSoftmax>;
  const int pixels = tile_pixels(tiling), width = window.mask.cols;
  const int64 tasks = tiles.length * window.mask.rows * pixels;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const Point in_tile = take_point(index, tiling.rows.tile, tiling.cols.tile);
    const int row = take_digit(index, window.mask.rows);
    const TilePosition place = position_of(tiling, tiles.first + index);
    const Point owner = place.tile + in_tile;
    if (!is_on_image(tiling, owner)) continue;
    const int64 line = index * pixels + in_tile.row * tiling.cols.tile + in_tile.col;
    const Real* patch = gradient + line * patch_pixels(tiling);
    const T* logit = attention + cell_offset(window, strides, place.image, owner, {row, 0});
    T* result = dattention + cell_offset(window, result_strides, place.image, owner, {row, 0});

#pragma unroll 1
    for (int first = 0; first < width; first += kUnroll) {
      Real dweights[kUnroll] = {}, delta[kUnroll] = {};
      Loaded<T> stored[kUnroll] = {};
      Weights targets[kUnroll];
#pragma unroll
      for (int i = 0; i < kUnroll; ++i, logit += strides.cell) {
        targets[i] = {0, 0};
        const Point cell{row, first + i}, other = owner + cell - window.centre;
        if (cell.col >= width || !is_on_image(tiling, other)) continue;
        const Point in_patch = other - place.patch;
        const int64 target = pixel_offset(tiling, place.image, kDistribute ? other : owner);
        dweights[i] = patch[in_patch.row * tiling.cols.patch + in_patch.col];
        targets[i] = Weights::of(stats, target, scale);
        if constexpr (kSoftmax) {
          delta[i] = deltas[target];
          stored[i] = as_loaded(*logit);
        }
      }
#pragma unroll
      for (int i = 0; i < kUnroll; ++i, result += result_strides.cell) {
        const Real weight = targets[i].weight(kSoftmax ? widen_loaded<T>(stored[i]) : 1);
        if (first + i < width) *result = narrow<T>((dweights[i] - delta[i]) * weight);
      }
    }
  }
}

}  // namespace ck
