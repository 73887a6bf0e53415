// Copies pieces of contiguous features out, as the matrices that the products take:
//   pieces[tile, channel, patch's pixel] if kPatches, else pieces[tile, tile's pixel, channel].
// Pixels past the image are 0. A thread copies `group` channels of one pixel.
#include "psa/windowed/cover.cuh"

namespace ck {

template <class T, bool kPatches>
CK_KERNEL psa_cut(const T* features, Compute<T>* pieces, Cover cover, TileRange tiles, int channels,
                  int group) {
  const int rows = kPatches ? cover.rows.patch : cover.rows.tile;
  const int cols = kPatches ? cover.cols.patch : cover.cols.tile;
  const int groups = (channels + group - 1) / group;
  const int64 pixels = rows * cols, plane = image_pixels(cover);
  const int64 pixel_stride = kPatches ? 1 : channels, channel_stride = kPatches ? pixels : 1;
  const int64 tasks = tiles.length * groups * pixels;

  for (int64 task = grid_thread_index(); task < tasks; task += grid_thread_count()) {
    int64 index = task;
    const Point at = take_point(index, rows, cols);
    const int start = take_digit(index, groups) * group, stop = min(start + group, channels);
    const Place place = place_of(cover, tiles.first + index);
    const Point pixel = (kPatches ? place.patch : place.tile) + at;
    const T* source = features + pixel_offset(cover, place.image * channels + start, pixel);
    Compute<T>* dest = pieces + index * pixels * channels + start * channel_stride +
                       (at.row * cols + at.col) * pixel_stride;

#pragma unroll 1
    for (int first = start; first < stop; first += kBatch) {
      Loaded<T> stored[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i, source += plane) {
        if (first + i < stop && is_on_image(cover, pixel)) stored[i] = as_loaded(*source);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i, dest += channel_stride) {
        if (first + i < stop) *dest = widen_loaded<T>(stored[i]);
      }
    }
  }
}

}  // namespace ck
