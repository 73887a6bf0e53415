// Copies the tiles' GEMM results into a contiguous array, and adds the pixels outside each patch:
//   result[channel, pixel] = products[tile, channel, tile's pixel] + scale * outside[channel, tile]
// With kWeighted the pixels are targets, and `outside` is multiplied by each one's outside weight.
//
// `outside` comes from psa_margins. `ends` has each column's sums above and below the patches, and
// `sides` those of all the columns to their left and right. A warp writes one channel of a tile.
#include "common/reduce/warp.cuh"
#include "psa/windowed/target_weights.cuh"

namespace ck {

CK_DEVICE double outside_sum(const double* ends, const double* sides, HaloTiling tiling,
                             int64 plane, Point tile) {
  const int64 half = int64(tiling.rows.tiles + 1) * tiling.cols.size;
  const double* above =
      ends + 2 * plane * half + tile.row * tiling.cols.size + patch_start(tiling.cols, tile.col);
  const double* left = sides + 2 * plane * (tiling.cols.tiles + 1) + tile.col;
  const double beside = left[0] + left[tiling.cols.tiles + 1];
  double sum = 0;
#pragma unroll 1
  for (int i = lane_index(); i < tiling.cols.patch; i += kWarpTile)
    sum += above[i] + above[half + i];
  return reduce_lanes<kWarpTile>(sum, Plus{}) + beside;
}

template <class T, bool kSoftmax, bool kWeighted>
CK_KERNEL psa_assemble(const Compute<T>* products, const double* ends, const double* sides,
                       const Compute<T>* stats, T* result, HaloTiling tiling, int64 images,
                       int channels, double scale) {
  using Weights = TargetWeights<Compute<T>, kSoftmax>;
  const int down = tiling.rows.tiles, across = tiling.cols.tiles, pixels = tile_pixels(tiling);
  const int64 tasks = images * channels * down * across;

  for (int64 task = grid_warp_index(); task < tasks; task += grid_warp_count()) {
    int64 index = task;
    const Point at = take_point(index, down, across);
    const int64 plane = index;
    const int channel = take_digit(index, channels);
    const int64 image = index, tile = (image * down + at.row) * across + at.col;
    const Compute<T>* product = products + (tile * channels + channel) * pixels;
    const double outside = outside_sum(ends, sides, tiling, plane, at);

#pragma unroll 1
    for (int i = lane_index(); i < pixels; i += kWarpTile) {
      const Point pixel{at.row * tiling.rows.tile + i / tiling.cols.tile,
                        at.col * tiling.cols.tile + i % tiling.cols.tile};
      if (!is_on_image(tiling, pixel)) continue;
      const int64 target = pixel_offset(tiling, image, pixel);
      const double weight = kWeighted ? Weights::of(stats, target, 0).outside_weight() : 1;
      result[pixel_offset(tiling, plane, pixel)] = narrow<T>(product[i] + weight * scale * outside);
    }
  }
}

}  // namespace ck
