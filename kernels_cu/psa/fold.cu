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
  const int near = max(int64(-kTile), min(start, int64(layout.cols)));
  return bit_range(-near, layout.cols - near);
}

// result_layout has owners for columns, or cells if kCellsFastest.
// Offset is int where every term of an address in one matrix fits it, else int64.
template <class T, class Weight, class Offset, bool kSoftmax, bool kDistribute, bool kCellsFastest,
          int kSkew, bool kFirstPart>
CK_KERNEL psa_fold(const Weight* gradient, const Weight* weights, T* dattention, Layout layout,
                   Layout result_layout, Window window, int first_target, Compute<T> scale) {
  using Real = Compute<T>;
  const Offset owner_stride = kDistribute ? layout.row_stride : layout.col_stride;
  const Offset other_stride = kDistribute ? layout.col_stride : layout.row_stride;
  const int64 tiles = tile_count(result_layout);

  for (int64 task = grid_warp_index(); task < tiles; task += grid_warp_count()) {
    const Corner corner = tile_corner(result_layout, task);
    const int first_cell = kCellsFastest ? corner.col : corner.row;
    const int first_owner = kCellsFastest ? corner.row : corner.col;
    const int owner = first_owner + lane_index();
    const Point cell = point_at(window.mask, first_cell + lane_index());
    // The cell points at pixel moves * owner + reach.
    const Offset reach =
        Offset(cell.row - window.centre.row) * window.image.cols + cell.col - window.centre.col;

    // Lanes follow the targets: the cells if kDistribute, else the owners.
    unsigned present = 0;
    if (kDistribute && cell.row < window.mask.rows) {
      const int64 column = window.moves * first_owner + reach - first_target;
      present = owners_that_use(window, cell, first_owner) &
                columns_held(layout, column, window.moves);
    } else if (!kDistribute && owner < point_count(window.image)) {
      present = cells_used_by(window, point_at(window.image, owner), first_cell) &
                columns_held(layout, owner - first_target, 0);
    }

    Tile<Real> tile;
    if (__any_sync(kAllLanes, present != 0)) {
      const Offset from_cell = reach * other_stride;
      const Offset from_owner = owner * (owner_stride + window.moves * other_stride);
      const Offset row_offset = kDistribute ? from_owner : from_cell;
      const int64 col_offset = (kDistribute ? from_cell : from_owner) +
                               corner.image * layout.image_stride -
                               first_target * layout.col_stride;
      Tile<Real> factors[2];
      if constexpr (kSoftmax) {
        gather_tiles<kSkew>({gradient, weights}, row_offset, col_offset, present, factors);
      } else {
        gather_tiles<kSkew>({gradient}, row_offset, col_offset, present, factors);
        fill_tile(factors[1], scale);
      }
#pragma unroll
      for (int i = 0; i < kTile; ++i) tile[i] = factors[0][i] * factors[1][i];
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
