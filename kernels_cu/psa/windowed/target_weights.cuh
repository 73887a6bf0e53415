// Addressing single cells of attention, and turning their logits into weights.
#pragma once
#include "common/math.cuh"
#include "common/pack.cuh"
#include "psa/logits.cuh"
#include "psa/windowed/halo_tiling.cuh"

namespace ck {

CK_DEVICE bool holds(Extent extent, Point point) {
  return unsigned(point.row) < extent.rows && unsigned(point.col) < extent.cols;
}

CK_DEVICE int64 cell_offset(MaskGeometry window, AttentionStrides strides, int64 image, Point owner,
                            Point cell) {
  return image * strides.image + owner.row * strides.row + owner.col * strides.col +
         (int64(cell.row) * window.mask.cols + cell.col) * strides.cell;
}

// Turns one target's logits into weights. psa_softmax_stats finds the fields for a softmax.
template <class Real, bool kSoftmax> struct TargetWeights {
  Real maximum;
  Real factor;

  static CK_DEVICE TargetWeights of(const Real* stats, int64 target, Real scale) {
    if constexpr (kSoftmax) {
      return load_vector<TargetWeights>(stats + 2 * target);
    } else {
      return {0, scale};
    }
  }

  CK_DEVICE Real weight(Real logit) const {
    return factor * (kSoftmax ? quick_exp(logit - maximum) : logit);
  }

  // The weight of logit 0, which each pixel outside the window has. If there is no such pixel the
  // maximum may be far below 0, and `fmin` avoids an overflow.
  CK_DEVICE Real outside_weight() const { return weight(fmin(maximum, Real(0))); }
};

}  // namespace ck
