// 32 x 32 tiles that one warp keeps in registers: lane c holds column c, and tile[r] is row r.
// Every function here is called by a whole warp.
#pragma once
#include "common/types.cuh"

namespace ck {

constexpr int kTile = 32;
constexpr unsigned kAllLanes = 0xffffffff;

template <class Real> using Tile = Real[kTile];

CK_DEVICE int lane_index() { return threadIdx.x % kTile; }
CK_DEVICE int warp_index() { return threadIdx.x / kTile; }
CK_DEVICE int warp_count() { return blockDim.x / kTile; }
CK_DEVICE int tile_count(int size) { return (size + kTile - 1) / kTile; }

// A warp's place in the grid, for kernels whose warps work alone.
CK_DEVICE int64 grid_warp_index() { return int64(blockIdx.x) * warp_count() + warp_index(); }
CK_DEVICE int64 grid_warp_count() { return int64(gridDim.x) * warp_count(); }

// Each warp owns one of these in dynamic shared memory. _cuda/tiles.py knows the size.
template <class Real> struct WarpScratch {
  int64 offsets[2 * kTile];
  Real values[kTile * (kTile + 1)];
};

template <class Real> CK_DEVICE WarpScratch<Real>& warp_scratch(int warp = warp_index()) {
  return static_cast<WarpScratch<Real>*>(dynamic_shared_memory())[warp];
}

// A batch of strided matrices. Strides count elements.
struct Layout {
  int64 images;
  int64 image_stride;
  int64 row_stride;
  int64 col_stride;
  int rows;
  int cols;
};

CK_DEVICE Layout transposed(Layout layout) {
  return {layout.images, layout.image_stride, layout.col_stride, layout.row_stride,
          layout.cols,   layout.rows};
}

// Where a tile starts in its batch.
struct Corner {
  int64 image;
  int row;
  int col;
};

CK_DEVICE Corner transposed(Corner corner) { return {corner.image, corner.col, corner.row}; }

// Tiles are numbered along the rows of each image in turn.
CK_DEVICE int64 tile_count(Layout layout) {
  return layout.images * tile_count(layout.rows) * tile_count(layout.cols);
}

CK_DEVICE Corner tile_corner(Layout layout, int64 index) {
  const int across = tile_count(layout.cols), down = tile_count(layout.rows);
  const int64 band = index / across;
  return {band / down, int(band % down) * kTile, int(index % across) * kTile};
}

// In a tile skewed by kSkew, tile[i] is row (i + first_row) % 32.
template <int kSkew> CK_DEVICE int first_row() { return kSkew * lane_index() & (kTile - 1); }

// Removes a tile's skew, then transposes it if asked.
template <int kSkew, bool kTranspose, class Real> CK_DEVICE void rearrange(Tile<Real>& tile) {
  if constexpr (kSkew != 0 || kTranspose) {
    // A skew already spreads a warp's writes over the banks, and padding would undo that.
    constexpr int kPitch = kSkew != 0 ? kTile : kTile + 1;
    Real* values = warp_scratch<Real>().values;
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < kTile; ++i) {
      const int row = (i + first_row<kSkew>()) & (kTile - 1);
      values[kTranspose ? lane * kPitch + row : row * kPitch + lane] = tile[i];
    }
    __syncwarp();
#pragma unroll
    for (int row = 0; row < kTile; ++row) tile[row] = values[row * kPitch + lane];
    __syncwarp();
  }
}

// Calls visit(r, element) for each row r of this lane's column that lies inside the matrix.
template <class T, class Visit>
CK_DEVICE void visit_column(T* data, Layout layout, Corner corner, Visit visit) {
  const int col = corner.col + lane_index();
  const int rows = col < layout.cols ? layout.rows - corner.row : 0;
  data += corner.image * layout.image_stride + corner.row * layout.row_stride +
          col * layout.col_stride;
#pragma unroll
  for (int row = 0; row < kTile; ++row, data += layout.row_stride) {
    if (row < rows) visit(row, *data);
  }
}

// Reads a tile, with zeros outside the matrix. kColumnMajor keeps such a matrix's reads coalesced.
template <bool kColumnMajor = false, class T>
CK_DEVICE void load_tile(const T* data, Layout layout, Corner corner, Tile<Compute<T>>& tile) {
  // Converting afterwards leaves all 32 loads in flight at once.
  Tile<T> stored = {};
  visit_column(data, kColumnMajor ? transposed(layout) : layout,
               kColumnMajor ? transposed(corner) : corner,
               [&](int row, const T& element) { stored[row] = element; });
#pragma unroll
  for (int row = 0; row < kTile; ++row) tile[row] = widen(stored[row]);
  rearrange<0, kColumnMajor>(tile);
}

// Writes the part of a tile that lies inside the matrix. kColumnMajor transposes `tile` to do so.
template <bool kColumnMajor = false, class T>
CK_DEVICE void store_tile(T* data, Layout layout, Corner corner, Tile<Compute<T>>& tile) {
  rearrange<0, kColumnMajor>(tile);
  visit_column(data, kColumnMajor ? transposed(layout) : layout,
               kColumnMajor ? transposed(corner) : corner,
               [&](int row, T& element) { element = narrow<T>(tile[row]); });
}

template <class Real> CK_DEVICE void fill_tile(Tile<Real>& tile, Real value) {
#pragma unroll
  for (int row = 0; row < kTile; ++row) tile[row] = value;
}

template <class Real> CK_DEVICE void scale_tile(Tile<Real>& tile, Real scale) {
#pragma unroll
  for (int row = 0; row < kTile; ++row) tile[row] *= scale;
}

// Reads the tile whose element (r, c) is data[row_offset of lane r + col_offset of lane c], or 0
// where bit r of lane c's `present` is clear. The result is skewed by kSkew: each load takes one
// wrapped diagonal, so choose the kSkew whose diagonals are contiguous in memory.
template <int kSkew, class T>
CK_DEVICE void gather_tile(const T* data, int64 row_offset, int64 col_offset, unsigned present,
                           Tile<Compute<T>>& tile) {
  // The table is stored twice over so that the walk needs no wrap-around.
  int64* offsets = warp_scratch<Compute<T>>().offsets;
  offsets[lane_index()] = offsets[lane_index() + kTile] = row_offset;
  __syncwarp();
  const int first = first_row<kSkew>();
  present = __funnelshift_r(present, present, first);
  data += col_offset;
  Tile<T> stored = {};
#pragma unroll
  for (int i = 0; i < kTile; ++i) {
    const T* element = data + offsets[first + i];
    if (present >> i & 1) stored[i] = *element;
  }
#pragma unroll
  for (int i = 0; i < kTile; ++i) tile[i] = widen(stored[i]);
  __syncwarp();
}

}  // namespace ck
