// Tiles that cover an image, each inside a patch of all the pixels that a mask links it to.
// The last tiles may hang over the image's edge, but a patch is moved to lie inside it.
#pragma once
#include "common/grid.cuh"
#include "common/tile.cuh"

namespace ck {

// Along one axis. Away from the edges, a patch starts `before` pixels ahead of its tile.
struct Axis {
  int size;
  int tiles;
  int tile;
  int patch;
  int before;
};

struct Cover {
  Axis rows;
  Axis cols;
};

// Tiles are numbered along the rows of each image in turn.
struct TileRange {
  int64 first;
  int64 length;
};

// A thread makes this many loads before it uses one, so that they are in flight together.
constexpr int kBatch = 8;

CK_DEVICE int64 grid_thread_index() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
CK_DEVICE int64 grid_thread_count() { return int64(gridDim.x) * blockDim.x; }

// Takes the fastest digit off an index.
CK_DEVICE int take_digit(int64& index, int base) {
  const int64 whole = index;
  index /= base;
  return whole - index * base;
}

CK_DEVICE Point take_point(int64& index, int rows, int cols) {
  const int col = take_digit(index, cols);
  return {take_digit(index, rows), col};
}

CK_DEVICE Point operator+(Point a, Point b) { return {a.row + b.row, a.col + b.col}; }
CK_DEVICE Point operator-(Point a, Point b) { return {a.row - b.row, a.col - b.col}; }

CK_DEVICE int image_pixels(Cover cover) { return cover.rows.size * cover.cols.size; }
CK_DEVICE int tile_pixels(Cover cover) { return cover.rows.tile * cover.cols.tile; }
CK_DEVICE int patch_pixels(Cover cover) { return cover.rows.patch * cover.cols.patch; }

CK_DEVICE bool is_on_image(Cover cover, Point pixel) {
  return unsigned(pixel.row) < cover.rows.size && unsigned(pixel.col) < cover.cols.size;
}

// In a contiguous stack of images, or of their channels.
CK_DEVICE int64 pixel_offset(Cover cover, int64 plane, Point pixel) {
  return (plane * cover.rows.size + pixel.row) * cover.cols.size + pixel.col;
}

CK_DEVICE int patch_start(Axis axis, int tile) {
  return max(0, min(tile * axis.tile - axis.before, axis.size - axis.patch));
}

// Where a tile and its patch start.
struct Place {
  int64 image;
  Point tile;
  Point patch;
};

CK_DEVICE Place place_of(Cover cover, int64 tile) {
  const Point at = take_point(tile, cover.rows.tiles, cover.cols.tiles);
  return {tile,
          {at.row * cover.rows.tile, at.col * cover.cols.tile},
          {patch_start(cover.rows, at.row), patch_start(cover.cols, at.col)}};
}

}  // namespace ck
