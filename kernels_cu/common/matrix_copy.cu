// dest = scale * source (or dest += ...), between batches of matrices of any strides and type.
// dest may be smaller than source, which crops, or larger, which pads with zeros.
// One warp per tile of dest; one coalesced read and one coalesced write per element.
// source is row-major, and kTranspose says that dest is not.
// Requires the same compute type on both sides, and no overlap.
#include "common/warp_tile.cuh"

namespace ck {

template <class Source, class Dest, bool kTranspose, bool kAdd>
CK_KERNEL copy_matrices(const Source* source, Dest* dest, MatrixBatch source_layout,
                        MatrixBatch dest_layout, Compute<Dest> scale) {
  for (int64 i = grid_warp_index(); i < tile_count(dest_layout); i += grid_warp_count()) {
    const TileOrigin origin = tile_origin(dest_layout, i);
    WarpTile<Compute<Dest>> tile;
    load_tile(source, source_layout, origin, tile);
    scale_tile(tile, scale);
    if constexpr (kAdd) {
      WarpTile<Compute<Dest>> old;
      load_tile<kTranspose>(dest, dest_layout, origin, old);
#pragma unroll
      for (int row = 0; row < kWarpTile; ++row) tile[row] += old[row];
    }
    store_tile<kTranspose>(dest, dest_layout, origin, tile);
  }
}

}  // namespace ck
