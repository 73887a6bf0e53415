// Expands attention into the matrix that the product takes:
//   weights[s, t - first_target] = scale * (softmax over s of M[s, t], or M[s, t] itself).
// Rows and columns past the last pixel are padding, and get weight 0.
//
// A cluster of kBlocks blocks owns 32 targets, and its warps share out the tiles of sources. The
// matrix is written once. Softmax reads the logits twice, except each warp's last tile, which stays
// in registers: with a warp for every tile, they are read once.
// With several blocks, requires a cluster for every task, and one spare WarpScratch in each block.
#include "common/softmax.cuh"
#include "psa/dither.cuh"
#include "psa/logits.cuh"

namespace ck {

// Merges the blocks' sums, lane by lane. The whole cluster calls this, once.
template <int kBlocks, class Sum> CK_DEVICE Sum merge_blocks(Sum sum) {
  Sum* inbox = reinterpret_cast<Sum*>(&warp_scratch<decltype(sum.peak)>(warp_count()));
  Sum* own = inbox + blockIdx.x % kBlocks * kTile + lane_index();
  cluster_wait();
  for (int block = warp_index(); block < kBlocks; block += warp_count()) {
    *map_shared_rank(own, block) = sum;
  }
  cluster_sync();
  return Parts<1, kBlocks, Sum>::gather(inbox, lane_index(), kTile, kBlocks * kTile).merged();
}

template <class T, class Weight, class Offset, bool kSoftmax, bool kDistribute, bool kCellsFastest,
          int kSkew, int kBlocks>
CK_KERNEL psa_weights(const T* attention, Weight* weights, AttentionStrides strides, Layout layout,
                      Window window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  using Reader = Logits<T, Offset, kDistribute, kCellsFastest, kSkew>;
  const Real padding = kSoftmax ? -infinity<Real>() : 0;
  const int step = kBlocks * warp_count() * kTile, across = tile_count(layout.cols);
  const int first_source = (blockIdx.x % kBlocks * warp_count() + warp_index()) * kTile;
  const int64 tasks = layout.images * across;
  if constexpr (kSoftmax && kBlocks > 1) cluster_arrive();

  for (int64 task = blockIdx.x / kBlocks; task < tasks; task += gridDim.x / kBlocks) {
    Corner corner{task / across, first_source, int(task % across) * kTile};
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
      const Real own_peak = sum.peak;
      sum.raise_peak(reduce_warps(sum.peak, -largest<Real>(), Larger{}));
      sum.total = reduce_warps(sum.total, Real(0), Plus{});
      if constexpr (kBlocks > 1) sum = merge_blocks<kBlocks>(sum);
      factor /= sum.total;

      // Walking back meets the tiles that are likeliest to be in the L2 cache first.
      for (Real shrink = sum.weight(own_peak);; shrink = 1) {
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
