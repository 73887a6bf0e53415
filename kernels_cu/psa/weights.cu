// Expands attention into the matrix that the product takes:
//   weights[s, t - first_target] = scale * (softmax over s of M[s, t], or M[s, t] itself).
// Rows and columns past the last pixel are padding, and get weight 0.
//
// A block owns 32 targets, and its warps share out the tiles of sources. The matrix is written
// once. Softmax reads the logits twice, except each warp's last tile, which stays in registers:
// with a warp for every tile, they are read once. Requires no more warps than tiles of sources.
#include "common/softmax.cuh"
#include "psa/dither.cuh"
#include "psa/logits.cuh"

namespace ck {

template <class T, class Weight, class Offset, bool kSoftmax, bool kDistribute, bool kCellsFastest,
          int kSkew>
CK_KERNEL psa_weights(const T* attention, Weight* weights, AttentionStrides strides, Layout layout,
                      Window window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  using Reader = Logits<T, Offset, kDistribute, kCellsFastest, kSkew>;
  const Real padding = kSoftmax ? -infinity<Real>() : 0;
  const int step = warp_count() * kTile, across = tile_count(layout.cols);

  for (int64 task = blockIdx.x; task < layout.images * across; task += gridDim.x) {
    Corner corner{task / across, warp_index() * kTile, int(task % across) * kTile};
    const int target = first_target + corner.col;
    const Reader logits{attention + corner.image * strides.image, strides, window};
    Real factor = target + lane_index() < point_count(window.image) ? scale : 0;
    Tile<Real> tile;
    SoftmaxSum<Real> sum;

    const auto store = [&](bool is_loaded, Real tile_factor, Real outside) {
      if (is_loaded) {
        scale_tile(tile, tile_factor);
        rearrange<Reader::kSkewLeft, false>(tile);
      } else {
        fill_tile(tile, outside * factor);
      }
      dither_tile<Weight>(tile, corner);
      store_tile(weights, layout, corner, tile);
    };

    if constexpr (kSoftmax) {
      bool is_loaded;
      for (;; corner.row += step) {
        is_loaded = logits.load(corner.row, target, padding, tile);
        is_loaded ? sum.add(tile) : sum.add_equal(0, kTile);
        if (corner.row + step >= layout.rows) break;
      }
      Real shrink = sum.raise_peak(reduce_warps(sum.peak, -largest<Real>(), Larger{}));
      factor /= reduce_warps(sum.total, Real(0), Plus{});

      // Walking back meets the tiles that are likeliest to be in the L2 cache first.
      for (;; shrink = 1) {
        store(is_loaded, shrink * factor, sum.weight(0));
        if ((corner.row -= step) < 0) break;
        is_loaded = logits.load(corner.row, target, padding, tile);
        if (is_loaded) sum.weigh(tile);
      }
    } else {
      for (; corner.row < layout.rows; corner.row += step) {
        store(logits.load(corner.row, target, padding, tile), factor, 0);
      }
    }
  }
}

}  // namespace ck
