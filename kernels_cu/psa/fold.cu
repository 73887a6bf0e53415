// Folds the gradient of the weight matrix back into attention's shape: the adjoint of psa_weights.
//   dattention[cell, owner] = (gradient[s, t] - delta[t]) * (kSoftmax ? weights[s, t] : scale)
// where (s, t) is the entry that the cell went to, and 0 for a cell that points off the image.
//
// One warp per tile of dattention, so the result, zeros included, is written once and coalesced.
// The matrices hold a chunk of the targets, from first_target on. The launch with kFirstChunk
// writes every cell, and later ones overwrite those of their own targets.
// Requires `gradient` and `weights` to share one layout. `delta` has one value for each of an
// image's rows, and counts as 0 without kDelta.
#include "psa/gather.cuh"
#include "psa/mask_geometry.cuh"

namespace ck {

// Bit i tells whether start + slope * i is a column of the matrix. `slope` is 0 or 1.
CK_DEVICE unsigned columns_held(MatrixBatch layout, int64 start, int slope) {
  if (slope == 0) return 0 <= start && start < layout.cols ? kAllLanes : 0;
  const int near = max(int64(-kWarpTile), min(start, int64(layout.cols)));
  return bit_range(-near, layout.cols - near);
}

// Where in the matrix 32 cells of 32 owners went, as gather_tiles takes it. Lanes follow the
// targets, so columns are cells if kDistribute, else owners.
// Offset is int where every term of an address in one matrix fits it, else int64.
template <class Offset, bool kDistribute> struct MatrixEntries {
  unsigned present = 0;
  Offset row_offset;
  Offset col_offset;
  // Row r's target is target + slope * r.
  Offset target;
  int slope;

  CK_DEVICE MatrixEntries(MaskGeometry window, MatrixBatch layout, int first_cell, int first_owner,
                          int first_target) {
    const int owner = first_owner + lane_index();
    const Point cell = point_at(window.mask, first_cell + lane_index());
    // The cell points at pixel moves * owner + reach.
    const Offset reach =
        Offset(cell.row - window.centre.row) * window.image.cols + cell.col - window.centre.col;
    const Offset source_stride = layout.row_stride, target_stride = layout.col_stride;
    if constexpr (kDistribute) {
      if (cell.row < window.mask.rows) present = owners_that_use(window, cell, first_owner);
      row_offset = owner * (source_stride + window.moves * target_stride);
      col_offset = (reach - first_target) * target_stride;
      target = window.moves * first_owner + reach;
      slope = window.moves;
    } else {
      const Point pixel = point_at(window.image, owner);
      if (pixel.row < window.image.rows) present = cells_used_by(window, pixel, first_cell);
      row_offset = reach * source_stride;
      col_offset = owner * window.moves * source_stride + (owner - first_target) * target_stride;
      target = owner;
      slope = 0;
    }
    present &= columns_held(layout, target - first_target, slope);
  }

  // Subtracts each entry's delta. Masked-out entries stay 0, even if a delta is NaN.
  template <int kSkew, class T>
  CK_DEVICE void subtract(const T* delta, int count, WarpTile<Compute<T>>& tile) const {
    const unsigned is_present = skew_bits<kSkew>(present);
#pragma unroll
    for (int i = 0; i < kWarpTile; ++i) {
      const Offset at = target + slope * ((i + first_row<kSkew>()) & (kWarpTile - 1));
      const Compute<T> value = widen(delta[max(Offset(0), min(at, Offset(count - 1)))]);
      tile[i] -= is_present >> i & 1 ? value : 0;
    }
  }
};

// result_layout has owners for columns, or cells if kCellsFastest.
template <class T, class Weight, class Offset, bool kSoftmax, bool kDelta, bool kDistribute,
          bool kCellsFastest, int kSkew, bool kFirstChunk>
CK_KERNEL psa_fold(const Weight* gradient, const Weight* weights, const Weight* delta,
                   T* dattention, MatrixBatch layout, MatrixBatch result_layout,
                   MaskGeometry window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  const int64 tasks = tile_count(result_layout);

  for (int64 task = grid_warp_index(); task < tasks; task += grid_warp_count()) {
    const TileOrigin origin = tile_origin(result_layout, task);
    const TileOrigin first = kCellsFastest ? transposed(origin) : origin;
    const MatrixEntries<Offset, kDistribute> at(window, layout, first.row, first.col, first_target);
    WarpTile<Real> tiles[2];
    WarpTile<Real>& tile = tiles[0];

    if (__any_sync(kAllLanes, at.present != 0)) {
      const int64 image = origin.image * layout.image_stride;
      if constexpr (kSoftmax) {
        const Weight* const both[] = {gradient + image, weights + image};
        gather_tiles<kSkew>(both, at.row_offset, at.col_offset, at.present, tiles);
      } else {
        gather_tiles<kSkew>({gradient + image}, at.row_offset, at.col_offset, at.present, tiles);
      }
      if constexpr (kDelta) {
        at.template subtract<kSkew>(delta + origin.image * layout.rows, layout.rows, tile);
      }
#pragma unroll
      for (int i = 0; i < kWarpTile; ++i) tile[i] *= kSoftmax ? tiles[1][i] : scale;
      rearrange<kSkew, kDistribute != kCellsFastest>(tile);
    } else if (kFirstChunk) {
      fill_tile(tile, Real(0));
    } else {
      continue;
    }
    visit_column(dattention, result_layout, origin, [&](int row, T& element) {
      if (kFirstChunk || tile[row] != 0) element = narrow<T>(tile[row]);
    });
  }
}

}  // namespace ck
