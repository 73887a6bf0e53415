// Halo tiling of an image. A tile plus its halo is a patch: all the pixels that masks link it to.
// The last tiles may overhang the image's edge, but a patch is shifted to lie inside it.
#pragma once
#include "common/warp_tile.cuh"
#include "psa/extent.cuh"

namespace ck {

// Along one axis. Away from the edges, a patch starts `before` pixels ahead of its tile.
struct HaloAxis {
  int size;
  int tiles;
  int tile;
  int patch;
  int before;
};

struct HaloTiling {
  HaloAxis rows;
  HaloAxis cols;
};

// Tiles are numbered along the rows of each image in turn.
struct TileRange {
  int64 first;
  int64 length;
};

// A thread makes this many loads before it uses one, so that they are in flight together.
constexpr int kUnroll = 8;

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

CK_DEVICE int image_pixels(HaloTiling tiling) { return tiling.rows.size * tiling.cols.size; }
CK_DEVICE int tile_pixels(HaloTiling tiling) { return tiling.rows.tile * tiling.cols.tile; }
CK_DEVICE int patch_pixels(HaloTiling tiling) { return tiling.rows.patch * tiling.cols.patch; }

CK_DEVICE bool is_on_image(HaloTiling tiling, Point pixel) {
  return unsigned(pixel.row) < tiling.rows.size && unsigned(pixel.col) < tiling.cols.size;
}

// In a contiguous stack of images, or of their channels.
CK_DEVICE int64 pixel_offset(HaloTiling tiling, int64 plane, Point pixel) {
  return (plane * tiling.rows.size + pixel.row) * tiling.cols.size + pixel.col;
}

CK_DEVICE int patch_start(HaloAxis axis, int tile) {
  return max(0, min(tile * axis.tile - axis.before, axis.size - axis.patch));
}

// Where a tile and its patch start.
struct TilePosition {
  int64 image;
  Point tile;
  Point patch;
};

CK_DEVICE TilePosition position_of(HaloTiling tiling, int64 tile) {
  const Point at = take_point(tile, tiling.rows.tiles, tiling.cols.tiles);
  return {tile,
          {at.row * tiling.rows.tile, at.col * tiling.cols.tile},
          {patch_start(tiling.rows, at.row), patch_start(tiling.cols, at.col)}};
}

}  // namespace ck
