// 32 x 32 tiles that one warp keeps in registers: lane c holds column c, and tile[r] is row r.
// Every function here is called by a whole warp.
#pragma once
#include "common/types.cuh"

namespace ck {

constexpr int kWarpTile = 32;
constexpr unsigned kAllLanes = 0xffffffff;

template <class Real> using WarpTile = Real[kWarpTile];

CK_DEVICE int lane_index() { return threadIdx.x % kWarpTile; }
CK_DEVICE int warp_index() { return threadIdx.x / kWarpTile; }
CK_DEVICE int warp_count() { return blockDim.x / kWarpTile; }
CK_DEVICE int tile_count(int size) { return (size + kWarpTile - 1) / kWarpTile; }

// A warp's index in the grid, for kernels whose warps are independent.
CK_DEVICE int64 grid_warp_index() { return int64(blockIdx.x) * warp_count() + warp_index(); }
CK_DEVICE int64 grid_warp_count() { return int64(gridDim.x) * warp_count(); }

// Each warp owns one of these in dynamic shared memory. _blocks/warp_tile.py knows the size.
template <class Real> struct WarpScratch {
  int64 offsets[2 * kWarpTile];
  Real values[kWarpTile * (kWarpTile + 1)];
};

template <class Real> CK_DEVICE WarpScratch<Real>& warp_scratch(int warp = warp_index()) {
  return static_cast<WarpScratch<Real>*>(dynamic_shared_memory())[warp];
}

// A batch of strided matrices. Strides count elements.
struct MatrixBatch {
  int64 images;
  int64 image_stride;
  int64 row_stride;
  int64 col_stride;
  int rows;
  int cols;
};

CK_DEVICE MatrixBatch transposed(MatrixBatch layout) {
  return {layout.images,     layout.image_stride, layout.col_stride,
          layout.row_stride, layout.cols,         layout.rows};
}

// Where a tile starts in its batch.
struct TileOrigin {
  int64 image;
  int row;
  int col;
};

CK_DEVICE TileOrigin transposed(TileOrigin origin) {
  return {origin.image, origin.col, origin.row};
}

// Tiles are numbered along the rows of each image in turn.
CK_DEVICE int64 tile_count(MatrixBatch layout) {
  return layout.images * tile_count(layout.rows) * tile_count(layout.cols);
}

CK_DEVICE TileOrigin tile_origin(MatrixBatch layout, int64 index) {
  const int across = tile_count(layout.cols), down = tile_count(layout.rows);
  const int64 band = index / across;
  return {band / down, int(band % down) * kWarpTile, int(index % across) * kWarpTile};
}

// Bits [low, high), clipped to the 32 that exist.
CK_DEVICE unsigned bit_range(int low, int high) {
  const auto below = [](int n) { return __funnelshift_lc(kAllLanes, 0, max(n, 0)); };
  return below(high) & ~below(low);
}

// Removes a tile's skew, then transposes it if asked, through shared memory. In a tile skewed by
// kSkew, which is 1, 0 or -1, lane c's tile[i] is row (i + kSkew * c) mod 32.
template <int kSkew, bool kTranspose, class Real> CK_DEVICE void rearrange(WarpTile<Real>& tile) {
  if constexpr (kSkew != 0 || kTranspose) {
    // Entry i of column c is kept at i * kEntry + c * kColumn, free of bank conflicts.
    constexpr int kEntry = kTranspose ? 1 : kWarpTile, kColumn = kTranspose ? kWarpTile + 1 : 1;
    Real* values = warp_scratch<Real>().values;
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < kWarpTile; ++i) values[i * kEntry + lane * kColumn] = tile[i];
    __syncwarp();

    // Row r of column c is entry r - kSkew * c, or 32 away from that if it wrapped around.
    constexpr int kNextColumn = kColumn - kSkew * kEntry;
    const Real* first = values + lane * (kTranspose ? kEntry : kNextColumn);
    const unsigned straight = opaque(shared_address(first));
    const unsigned wrapped = opaque(shared_address(first + kSkew * kWarpTile * kEntry));
    const unsigned wraps = opaque(kSkew < 0    ? bit_range(kWarpTile - lane, kWarpTile)
                                  : kTranspose ? bit_range(lane + 1, kWarpTile)
                                               : bit_range(0, lane));
#pragma unroll
    for (int i = 0; i < kWarpTile; ++i) {
      const unsigned address = kSkew != 0 && wraps >> i & 1 ? wrapped : straight;
      tile[i] = shared_pointer<Real>(address)[i * (kTranspose ? kNextColumn : kEntry)];
    }
    __syncwarp();
  }
}

// Calls visit(r, element) for each row r of this lane's column that lies inside the matrix.
template <class T, class Visit>
CK_DEVICE void visit_column(T* data, MatrixBatch layout, TileOrigin origin, Visit visit) {
  const int col = origin.col + lane_index(), rows = layout.rows - origin.row;
  if (col >= layout.cols) return;
  const int64 step = layout.row_stride * sizeof(T);
  data +=
      origin.image * layout.image_stride + origin.row * layout.row_stride + col * layout.col_stride;
  const auto walk = [&](int count) {
#pragma unroll
    for (int row = 0; row < kWarpTile; ++row, data = advance_bytes(data, step)) {
      if (row < count) visit(row, *data);
    }
  };
  // A full column gets a copy of the loop without predicates.
  rows >= kWarpTile ? walk(kWarpTile) : walk(rows);
}

// Reads a tile, with zeros outside the matrix. kColumnMajor keeps such a matrix's reads coalesced.
template <bool kColumnMajor = false, class T>
CK_DEVICE void load_tile(const T* data, MatrixBatch layout, TileOrigin origin,
                         WarpTile<Compute<T>>& tile) {
  // Converting afterwards leaves all 32 loads in flight at once.
  WarpTile<Loaded<T>> stored = {};
  visit_column(data, kColumnMajor ? transposed(layout) : layout,
               kColumnMajor ? transposed(origin) : origin,
               [&](int row, const T& element) { stored[row] = as_loaded(element); });
#pragma unroll
  for (int row = 0; row < kWarpTile; ++row) tile[row] = widen_loaded<T>(stored[row]);
  rearrange<0, kColumnMajor>(tile);
}

// Writes the part of a tile that lies inside the matrix. kColumnMajor transposes `tile` to do so.
template <bool kColumnMajor = false, class T>
CK_DEVICE void store_tile(T* data, MatrixBatch layout, TileOrigin origin,
                          WarpTile<Compute<T>>& tile) {
  rearrange<0, kColumnMajor>(tile);
  visit_column(data, kColumnMajor ? transposed(layout) : layout,
               kColumnMajor ? transposed(origin) : origin,
               [&](int row, T& element) { element = narrow<T>(tile[row]); });
}

template <class Real> CK_DEVICE void fill_tile(WarpTile<Real>& tile, Real value) {
#pragma unroll
  for (int row = 0; row < kWarpTile; ++row) tile[row] = value;
}

template <class Real> CK_DEVICE void scale_tile(WarpTile<Real>& tile, Real scale) {
#pragma unroll
  for (int row = 0; row < kWarpTile; ++row) tile[row] *= scale;
}

}  // namespace ck
