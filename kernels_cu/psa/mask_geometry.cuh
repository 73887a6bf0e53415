// The geometry of PSA's masks. Each pixel owns a mask, whose cells point at other pixels.
// Pixels and cells are numbered row by row, and handled 32 at a time as bit masks.
#pragma once
#include "common/warp_tile.cuh"
#include "psa/extent.cuh"

namespace ck {

// An owner's cell points at the pixel moves * owner + cell - centre, along each axis.
// A compact mask is the image itself, and stays where it is: moves and the centre are 0.
struct MaskGeometry {
  Extent image;
  Extent mask;
  Point centre;
  int moves;
};

// Bit i tells whether point first + i of `extent` lies in `box`, when that is put at `corner`.
CK_DEVICE unsigned box_bits(Extent extent, int first, Extent box, Point corner) {
  const int left = max(corner.col, 0), right = min(corner.col + box.cols, extent.cols);
  const int bottom = min(corner.row + box.rows, extent.rows);
  const Point from = point_at(extent, first);
  unsigned bits = 0;
#pragma unroll 1
  for (int row = from.row, start = -from.col; start < kWarpTile; start += extent.cols, ++row) {
    if (corner.row <= row && row < bottom) bits |= bit_range(start + left, start + right);
  }
  return bits;
}

// The cell of `owner` that points at pixel (0, 0). It may lie outside the mask.
CK_DEVICE Point origin_cell(MaskGeometry w, Point owner) {
  return {w.centre.row - w.moves * owner.row, w.centre.col - w.moves * owner.col};
}

// The pixels from `first` on that lie in `owner`'s window.
CK_DEVICE unsigned pixels_seen_by(MaskGeometry w, Point owner, int first) {
  const Point origin = origin_cell(w, owner);
  return box_bits(w.image, first, w.mask, {-origin.row, -origin.col});
}

// The owners from `first` on whose windows hold `pixel`.
CK_DEVICE unsigned owners_that_see(MaskGeometry w, Point pixel, int first) {
  const Point corner{w.moves * (pixel.row + w.centre.row - w.mask.rows + 1),
                     w.moves * (pixel.col + w.centre.col - w.mask.cols + 1)};
  return box_bits(w.image, first, w.mask, corner);
}

// The cells from `first` on that point into the image for `owner`.
CK_DEVICE unsigned cells_used_by(MaskGeometry w, Point owner, int first) {
  return box_bits(w.mask, first, w.image, origin_cell(w, owner));
}

// The owners from `first` on for which `cell` points into the image.
CK_DEVICE unsigned owners_that_use(MaskGeometry w, Point cell, int first) {
  const Point corner{w.moves * (w.centre.row - cell.row), w.moves * (w.centre.col - cell.col)};
  return box_bits(w.image, first, w.image, corner);
}

}  // namespace ck
