// Single cells of attention, and the weights that they stand for.
#pragma once
#include "common/math.cuh"
#include "common/pack.cuh"
#include "psa/logits.cuh"
#include "psa/windowed/cover.cuh"

namespace ck {

CK_DEVICE bool holds(Grid grid, Point point) {
  return unsigned(point.row) < grid.rows && unsigned(point.col) < grid.cols;
}

CK_DEVICE int64 cell_offset(Window window, AttentionStrides strides, int64 image, Point owner,
                            Point cell) {
  return image * strides.image + owner.row * strides.row + owner.col * strides.col +
         (int64(cell.row) * window.mask.cols + cell.col) * strides.cell;
}

// All that a target's weights need besides their logits. psa_shares finds it for a softmax.
template <class Real, bool kSoftmax> struct Share {
  Real peak;
  Real factor;

  static CK_DEVICE Share of(const Real* shares, int64 target, Real scale) {
    if constexpr (kSoftmax) {
      return load_vector<Share>(shares + 2 * target);
    } else {
      return {0, scale};
    }
  }

  CK_DEVICE Real weight(Real logit) const {
    return factor * (kSoftmax ? quick_exp(logit - peak) : logit);
  }

  // Of each pixel outside the window. Where there is none, the peak may be far below 0.
  CK_DEVICE Real outside_weight() const { return weight(fmin(peak, Real(0))); }
};

}  // namespace ck
