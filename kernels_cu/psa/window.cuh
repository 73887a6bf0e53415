// Which mask cell of which owner pixel points at which other pixel.
// Pixels and cells are numbered row by row, and handled 32 at a time as bit masks.
#pragma once
#include "common/tile.cuh"

namespace ck {

// Cell (u, v) of owner (h, w) points at pixel (moves * h + u - centre_row, likewise for w and v).
// A compact mask is the image itself, and stays where it is: moves and the centre are 0.
struct Window {
  int height;
  int width;
  int mask_height;
  int mask_width;
  int centre_row;
  int centre_col;
  int moves;
};

struct Point {
  int row;
  int col;
};

CK_DEVICE Point point_at(int index, int width) { return {index / width, index % width}; }

// Bits [low, high), clipped to the 32 that exist.
template <class Int> CK_DEVICE unsigned bit_range(Int low, Int high) {
  const auto below = [](Int n) { return n <= 0 ? 0u : n >= 32 ? ~0u : (1u << n) - 1; };
  return below(high) & ~below(low);
}

// Bit i tells whether point first + i of a grid lies in the box of `size` that starts at `corner`.
CK_DEVICE unsigned box_bits(int first, Point grid, Point corner, Point size) {
  const int left = max(corner.col, 0), right = min(corner.col + size.col, grid.col);
  const int bottom = min(corner.row + size.row, grid.row);
  unsigned bits = 0;
  int row = first / grid.col;
  for (int start = row * grid.col - first; start < kTile; start += grid.col, ++row) {
    if (corner.row <= row && row < bottom) bits |= bit_range(start + left, start + right);
  }
  return bits;
}

CK_DEVICE Point image_size(Window w) { return {w.height, w.width}; }
CK_DEVICE Point mask_size(Window w) { return {w.mask_height, w.mask_width}; }

// The pixels from `first` on that lie in `owner`'s window.
CK_DEVICE unsigned pixels_seen_by(Window w, Point owner, int first) {
  const Point corner{w.moves * owner.row - w.centre_row, w.moves * owner.col - w.centre_col};
  return box_bits(first, image_size(w), corner, mask_size(w));
}

// The owners from `first` on whose windows hold `pixel`.
CK_DEVICE unsigned owners_that_see(Window w, Point pixel, int first) {
  const Point corner{w.moves * (pixel.row + w.centre_row - w.mask_height + 1),
                     w.moves * (pixel.col + w.centre_col - w.mask_width + 1)};
  return box_bits(first, image_size(w), corner, mask_size(w));
}

// The cells from `first` on that point into the image for `owner`.
CK_DEVICE unsigned cells_used_by(Window w, Point owner, int first) {
  const Point corner{w.centre_row - w.moves * owner.row, w.centre_col - w.moves * owner.col};
  return box_bits(first, mask_size(w), corner, image_size(w));
}

// The owners from `first` on for which `cell` points into the image.
CK_DEVICE unsigned owners_that_use(Window w, Point cell, int first) {
  const Point corner{w.moves * (w.centre_row - cell.row), w.moves * (w.centre_col - cell.col)};
  return box_bits(first, image_size(w), corner, image_size(w));
}

}  // namespace ck
