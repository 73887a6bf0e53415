// Expands attention into the matrix that the product takes:
//   weights[s, t - first_target] = scale * (softmax over s of M[s, t], or M[s, t] itself).
// Rows and columns past the last pixel are padding, and get weight 0.
//
// A block owns 32 targets, and its warps share out the tiles of sources. The matrix is written
// once. Softmax reads the logits twice, except each warp's last tile, which stays in registers:
// with a warp for every tile, they are read once. Requires no more warps than tiles of sources.
#include "common/softmax.cuh"
#include "psa/window.cuh"

namespace ck {

struct AttentionStrides {
  int64 image;
  int64 cell;
  int64 row;
  int64 col;
};

// Reads tiles of M. An entry's address is a sum of one term from each of its two pixels.
template <class T, bool kDistribute, bool kCellsFastest, int kSkew> struct Logits {
  const T* attention;
  AttentionStrides strides;
  Window window;

  CK_DEVICE int64 other_offset(Point other) const {
    return (int64(other.row) * window.mask_width + other.col) * strides.cell;
  }

  CK_DEVICE int64 owner_offset(Point owner) const {
    const Point origin{window.centre_row - window.moves * owner.row,
                       window.centre_col - window.moves * owner.col};
    return other_offset(origin) + owner.row * strides.row + owner.col * strides.col;
  }

  // Rows are sources and columns are targets. Sources past the last pixel get `padding`.
  CK_DEVICE void load(int source, int target, Compute<T> padding, Tile<Compute<T>>& tile) const {
    const int first_owner = kDistribute ? source : target;
    const int first_other = kDistribute ? target : source;
    const Point owner = point_at(first_owner + lane_index(), window.width);
    const Point other = point_at(first_other + lane_index(), window.width);

    // Lanes follow whichever of the two pixels is contiguous in memory.
    unsigned present = kCellsFastest ? owners_that_see(window, other, first_owner)
                                     : pixels_seen_by(window, owner, first_other);
    if ((kCellsFastest ? other : owner).row >= window.height) present = 0;
    if (__any_sync(kAllLanes, present != 0)) {
      const int64 from_owner = owner_offset(owner), from_other = other_offset(other);
      gather_tile<kSkew>(attention, kCellsFastest ? from_owner : from_other,
                         kCellsFastest ? from_other : from_owner, present, tile);
      rearrange<kSkew, kDistribute != kCellsFastest>(tile);
    } else {
      fill_tile(tile, Compute<T>(0));
    }

    const int sources = window.height * window.width - source;
    if (sources < kTile) {
#pragma unroll
      for (int row = 0; row < kTile; ++row) tile[row] = row < sources ? tile[row] : padding;
    }
  }
};

// Combines the warps' sums, lane by lane, in an order that is the same for all of them.
template <class Real> CK_DEVICE SoftmaxSum<Real> merge_warps(SoftmaxSum<Real> own) {
  const int peak = lane_index(), total = kTile + lane_index();
  warp_scratch<Real>().values[peak] = own.peak;
  warp_scratch<Real>().values[total] = own.total;
  __syncthreads();
  SoftmaxSum<Real> all;
  for (int warp = 0; warp < warp_count(); ++warp) {
    all.peak = fmax(all.peak, warp_scratch<Real>(warp).values[peak]);
  }
  for (int warp = 0; warp < warp_count(); ++warp) {
    const Real* values = warp_scratch<Real>(warp).values;
    all.total += values[total] * all.weight(values[peak]);
  }
  __syncthreads();
  return all;
}

// The pixels outside a window share one weight. Rounded to nearest in a half type they would all
// err the same way, and bias the product; noise that is evenly spread along both axes prevents it.
CK_DEVICE unsigned rounding_noise(int source, int target) {
  return source * 0x9e3779b9u + target * 0x6a09e667u;
}

template <class T, class Weight, bool kSoftmax, bool kDistribute, bool kCellsFastest, int kSkew>
CK_KERNEL psa_weights(const T* attention, Weight* weights, AttentionStrides strides, Layout layout,
                      Window window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  const Real padding = kSoftmax ? -infinity<Real>() : 0;
  const int step = warp_count() * kTile, across = tile_count(layout.cols);

  for (int64 task = blockIdx.x; task < layout.images * across; task += gridDim.x) {
    const int64 image = task / across;
    const int col = int(task % across) * kTile, target = first_target + col;
    const Logits<T, kDistribute, kCellsFastest, kSkew> logits{attention + image * strides.image,
                                                              strides, window};
    Tile<Real> tile;
    SoftmaxSum<Real> sum;
    int source = warp_index() * kTile;
    for (;; source += step) {
      const bool last = source + step >= layout.rows;
      if (kSoftmax || last) logits.load(source, target, padding, tile);
      if (kSoftmax) sum.add(tile);
      if (last) break;
    }
    if (kSoftmax) sum = merge_warps(sum);
    const bool is_pixel = target + lane_index() < window.height * window.width;
    const Real factor = !is_pixel ? 0 : kSoftmax ? scale / sum.total : scale;

    // Walking back meets the tiles that are likeliest to be in the L2 cache first.
    for (;;) {
#pragma unroll
      for (int row = 0; row < kTile; ++row) {
        const Real weight = (kSoftmax ? sum.weight(tile[row]) : tile[row]) * factor;
        tile[row] = dither<Weight>(weight, rounding_noise(source + row, target + lane_index()));
      }
      store_tile(weights, layout, {image, source, col}, tile);
      source -= step;
      if (source < 0) break;
      logits.load(source, target, padding, tile);
    }
  }
}

}  // namespace ck
