// Packs tiles or patches of contiguous features into GEMM operands:
//   packed[tile, slice, channel, slice's pixel] if kPatches, else packed[tile, pixel, channel].
// Each tile or patch gets `pixels` entries, and each split-K slice of a patch has `slice` of them.
// Those past the patch or the image are 0. A thread copies `group` channels of one pixel.
#include "psa/windowed/halo_tiling.cuh"

namespace ck {

template <class T, bool kPatches>
CK_KERNEL psa_pack(const T* features, Compute<T>* packed, HaloTiling tiling, TileRange tiles,
                   int channels, int group, int pixels, int slice) {
  const int rows = kPatches ? tiling.rows.patch : tiling.rows.tile;
  const int cols = kPatches ? tiling.cols.patch : tiling.cols.tile;
  const int groups = (channels + group - 1) / group;
  const int64 plane = image_pixels(tiling), channel_stride = kPatches ? slice : 1;
  const int64 tasks = tiles.length * groups * pixels;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const int number = take_digit(index, pixels), in_slice = kPatches ? number % slice : 0;
    const Point at{number / cols, number % cols};
    const int start = take_digit(index, groups) * group, stop = min(start + group, channels);
    const TilePosition place = position_of(tiling, tiles.first + index);
    const Point pixel = (kPatches ? place.patch : place.tile) + at;
    const T* source = features + pixel_offset(tiling, place.image * channels + start, pixel);
    const bool is_there = at.row < rows && is_on_image(tiling, pixel);
    Compute<T>* dest = packed + (index * pixels + number - in_slice) * channels +
                       start * channel_stride + in_slice;

#pragma unroll 1
    for (int first = start; first < stop; first += kUnroll) {
      Loaded<T> stored[kUnroll] = {};
#pragma unroll
      for (int i = 0; i < kUnroll; ++i, source += plane) {
        if (first + i < stop && is_there) stored[i] = as_loaded(*source);
      }
#pragma unroll
      for (int i = 0; i < kUnroll; ++i, dest += channel_stride) {
        if (first + i < stop) *dest = widen_loaded<T>(stored[i]);
      }
    }
  }
}

}  // namespace ck
