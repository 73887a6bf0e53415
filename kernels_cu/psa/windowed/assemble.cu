// Puts the tiles' products in place in a contiguous result, and adds what lies outside each patch:
//   result[channel, pixel] = products[tile, channel, tile's pixel] + scale * rest[channel, tile]
// With kWeighs the pixels are targets, and the rest takes each one's outside weight.
//
// The rest comes from psa_margins. `ends` has each column's sums above and below the patches, and
// `sides` those of all the columns to their left and right. A warp writes one channel of a tile.
#include "common/reduce/warp.cuh"
#include "psa/windowed/masks.cuh"

namespace ck {

CK_DEVICE double rest_of(const double* ends, const double* sides, Cover cover, int64 plane,
                         Point tile) {
  const int64 half = int64(cover.rows.tiles + 1) * cover.cols.size;
  const double* above =
      ends + 2 * plane * half + tile.row * cover.cols.size + patch_start(cover.cols, tile.col);
  const double* left = sides + 2 * plane * (cover.cols.tiles + 1) + tile.col;
  const double beside = left[0] + left[cover.cols.tiles + 1];
  double sum = 0;
#pragma unroll 1
  for (int i = lane_index(); i < cover.cols.patch; i += kTile) sum += above[i] + above[half + i];
  return reduce_lanes<kTile>(sum, Plus{}) + beside;
}

template <class T, bool kSoftmax, bool kWeighs>
CK_KERNEL psa_assemble(const Compute<T>* products, const double* ends, const double* sides,
                       const Compute<T>* shares, T* result, Cover cover, int64 images,
                       int channels, double scale) {
  using Weights = Share<Compute<T>, kSoftmax>;
  const int down = cover.rows.tiles, across = cover.cols.tiles, pixels = tile_pixels(cover);
  const int64 tasks = images * channels * down * across;

  for (int64 task = grid_warp_index(); task < tasks; task += grid_warp_count()) {
    int64 index = task;
    const Point at = take_point(index, down, across);
    const int64 plane = index;
    const int channel = take_digit(index, channels);
    const int64 image = index, tile = (image * down + at.row) * across + at.col;
    const Compute<T>* product = products + (tile * channels + channel) * pixels;
    const double rest = rest_of(ends, sides, cover, plane, at);

#pragma unroll 1
    for (int i = lane_index(); i < pixels; i += kTile) {
      const Point pixel{at.row * cover.rows.tile + i / cover.cols.tile,
                        at.col * cover.cols.tile + i % cover.cols.tile};
      if (!is_on_image(cover, pixel)) continue;
      const int64 target = pixel_offset(cover, image, pixel);
      const double weight = kWeighs ? Weights::of(shares, target, 0).outside_weight() : 1;
      result[pixel_offset(cover, plane, pixel)] = narrow<T>(product[i] + weight * scale * rest);
    }
  }
}

}  // namespace ck
