// Folds the gradient of the matrix back into attention's shape: the adjoint of the expansion.
//   dattention[cell, owner] = gradient[s, t] * (kSoftmax ? weights[s, t] : scale)
// where (s, t) is the entry that the cell went to, and 0 for a cell that points off the image.
//
// One warp per tile of dattention, so the result, zeros included, is written once and coalesced.
// The matrices hold the targets from first_target on. When that is not all of them, the launch
// with kFirstPart writes every cell, and later ones fill in their own.
// Requires `gradient` and `weights` to share one layout.
#include "psa/window.cuh"

namespace ck {

// Bit i tells whether start + slope * i is a column of the matrix. `slope` is 0 or 1.
CK_DEVICE unsigned columns_held(Layout layout, int64 start, int slope) {
  if (slope == 0) return 0 <= start && start < layout.cols ? kAllLanes : 0;
  return bit_range(-start, layout.cols - start);
}

// result_layout has owners for columns, or cells if kCellsFastest.
template <class T, class Weight, bool kSoftmax, bool kDistribute, bool kCellsFastest, int kSkew,
          bool kFirstPart>
CK_KERNEL psa_fold(const Weight* gradient, const Weight* weights, T* dattention, Layout layout,
                   Layout result_layout, Window window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  const int64 owner_stride = kDistribute ? layout.row_stride : layout.col_stride;
  const int64 other_stride = kDistribute ? layout.col_stride : layout.row_stride;

  for (int64 i = grid_warp_index(); i < tile_count(result_layout); i += grid_warp_count()) {
    const Corner corner = tile_corner(result_layout, i);
    const int first_cell = kCellsFastest ? corner.col : corner.row;
    const int first_owner = kCellsFastest ? corner.row : corner.col;
    const int owner = first_owner + lane_index();
    const Point cell = point_at(first_cell + lane_index(), window.mask_width);
    // The cell points at pixel moves * owner + reach.
    const int64 reach =
        int64(cell.row - window.centre_row) * window.width + cell.col - window.centre_col;

    // Lanes follow the targets: the cells if kDistribute, else the owners.
    unsigned present = 0;
    if (kDistribute && cell.row < window.mask_height) {
      const int64 column = window.moves * first_owner + reach - first_target;
      present = owners_that_use(window, cell, first_owner) &
                columns_held(layout, column, window.moves);
    } else if (!kDistribute && owner < window.height * window.width) {
      present = cells_used_by(window, point_at(owner, window.width), first_cell) &
                columns_held(layout, owner - first_target, 0);
    }

    Tile<Real> tile;
    if (__any_sync(kAllLanes, present != 0)) {
      const int64 from_cell = reach * other_stride;
      const int64 from_owner = owner * (owner_stride + window.moves * other_stride) +
                               corner.image * layout.image_stride -
                               first_target * layout.col_stride;
      const int64 row_offset = kDistribute ? from_owner : from_cell;
      const int64 col_offset = kDistribute ? from_cell : from_owner;
      gather_tile<kSkew>(gradient, row_offset, col_offset, present, tile);
      if constexpr (kSoftmax) {
        Tile<Real> weight;
        gather_tile<kSkew>(weights, row_offset, col_offset, present, weight);
#pragma unroll
        for (int row = 0; row < kTile; ++row) tile[row] *= weight[row];
      } else {
        scale_tile(tile, scale);
      }
      rearrange<kSkew, kDistribute != kCellsFastest>(tile);
    } else if (kFirstPart) {
      fill_tile(tile, Real(0));
    } else {
      continue;
    }
    visit_column(dattention, result_layout, corner, [&](int row, T& element) {
      if (kFirstPart || tile[row] != 0) element = narrow<T>(tile[row]);
    });
  }
}

}  // namespace ck
