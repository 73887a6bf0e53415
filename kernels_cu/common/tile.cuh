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

// Bits [low, high), clipped to the 32 that exist.
CK_DEVICE unsigned bit_range(int low, int high) {
  const auto below = [](int n) { return __funnelshift_lc(kAllLanes, 0, max(n, 0)); };
  return below(high) & ~below(low);
}

// In a tile skewed by kSkew, tile[i] is row (i + first_row) % 32.
template <int kSkew> CK_DEVICE int first_row() { return kSkew * lane_index() & (kTile - 1); }

// Turns one bit for each row into one bit for each entry of a skewed tile.
template <int kSkew> CK_DEVICE unsigned skew_bits(unsigned rows) {
  return __funnelshift_r(rows, rows, first_row<kSkew>());
}

// Removes a tile's skew, then transposes it if asked.
template <int kSkew, bool kTranspose, class Real> CK_DEVICE void rearrange(Tile<Real>& tile) {
  if constexpr (kSkew != 0 || kTranspose) {
    // Entry i of column c is kept at i * kEntry + c * kColumn, free of bank conflicts.
    constexpr int kEntry = kTranspose ? 1 : kTile, kColumn = kTranspose ? kTile + 1 : 1;
    Real* values = warp_scratch<Real>().values;
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < kTile; ++i) values[i * kEntry + lane * kColumn] = tile[i];
    __syncwarp();

    // Row r of column c is entry r - kSkew * c, or 32 away from that if it wrapped around.
    constexpr int kNextColumn = kColumn - kSkew * kEntry;
    const Real* first = values + lane * (kTranspose ? kEntry : kNextColumn);
    const unsigned straight = opaque(shared_address(first));
    const unsigned wrapped = opaque(shared_address(first + kSkew * kTile * kEntry));
    const unsigned wraps = opaque(kSkew < 0    ? bit_range(kTile - lane, kTile)
                                  : kTranspose ? bit_range(lane + 1, kTile)
                                               : bit_range(0, lane));
#pragma unroll
    for (int i = 0; i < kTile; ++i) {
      const unsigned address = kSkew != 0 && wraps >> i & 1 ? wrapped : straight;
      tile[i] = shared_pointer<Real>(address)[i * (kTranspose ? kNextColumn : kEntry)];
    }
    __syncwarp();
  }
}

// Calls visit(r, element) for each row r of this lane's column that lies inside the matrix.
template <class T, class Visit>
CK_DEVICE void visit_column(T* data, Layout layout, Corner corner, Visit visit) {
  const int col = corner.col + lane_index(), rows = layout.rows - corner.row;
  if (col >= layout.cols) return;
  const int64 step = layout.row_stride * sizeof(T);
  data += corner.image * layout.image_stride + corner.row * layout.row_stride +
          col * layout.col_stride;
  const auto walk = [&](int count) {
#pragma unroll
    for (int row = 0; row < kTile; ++row, data = advance_bytes(data, step)) {
      if (row < count) visit(row, *data);
    }
  };
  // A whole column gets a copy of the loop with no tests in it.
  rows >= kTile ? walk(kTile) : walk(rows);
}

// Reads a tile, with zeros outside the matrix. kColumnMajor keeps such a matrix's reads coalesced.
template <bool kColumnMajor = false, class T>
CK_DEVICE void load_tile(const T* data, Layout layout, Corner corner, Tile<Compute<T>>& tile) {
  // Converting afterwards leaves all 32 loads in flight at once.
  Tile<Loaded<T>> stored = {};
  visit_column(data, kColumnMajor ? transposed(layout) : layout,
               kColumnMajor ? transposed(corner) : corner,
               [&](int row, const T& element) { stored[row] = as_loaded(element); });
#pragma unroll
  for (int row = 0; row < kTile; ++row) tile[row] = widen_loaded<T>(stored[row]);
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

// Combines the warps' values, lane by lane. The whole block calls this.
template <class Real, class Combine> CK_DEVICE Real reduce_warps(Real value, Combine combine) {
  const auto slot = [](int warp) -> Real& { return warp_scratch<Real>(warp).values[lane_index()]; };
  slot(warp_index()) = value;
  __syncthreads();
  if (warp_index() == 0) {
    for (int warp = 1; warp < warp_count(); ++warp) value = combine(value, slot(warp));
    for (int warp = 0; warp < warp_count(); ++warp) slot(warp) = value;
  }
  __syncthreads();
  value = slot(warp_index());
  __syncwarp();
  return value;
}

template <class T> __device__ T stored_zero;

// Reads one tile from each of kCount arrays. Element (r, c) lies at the row_offset of lane r plus
// the col_offset of lane c, and is 0 where bit r of lane c's `present` is clear.
// The tiles are skewed by kSkew: each load takes one wrapped diagonal, so choose the kSkew whose
// diagonals are contiguous in memory.
template <int kSkew, int kCount, class T, class Offset>
CK_DEVICE void gather_tiles(const T* const (&arrays)[kCount], Offset row_offset, Offset col_offset,
                            unsigned present, Tile<Compute<T>>* tiles) {
  // The table is stored twice over so that the walk needs no wrap-around.
  Offset* offsets = reinterpret_cast<Offset*>(warp_scratch<Compute<T>>().offsets);
  offsets[lane_index()] = offsets[lane_index() + kTile] = row_offset;
  __syncwarp();
  present = skew_bits<kSkew>(present);
  const T* columns[kCount];
#pragma unroll
  for (int k = 0; k < kCount; ++k) columns[k] = opaque(arrays[k] + col_offset);

  // An absent entry loads a zero. Conditional loads would go out only seven at a time, as many as
  // there are predicate registers.
  const T* zero = &stored_zero<T>;
  Tile<Loaded<T>> stored[kCount];
#pragma unroll
  for (int i = 0; i < kTile; ++i) {
    const Offset offset = offsets[first_row<kSkew>() + i];
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      const T* element = opaque(columns[k] + offset);
      stored[k][i] = as_loaded(*opaque(present >> i & 1 ? element : zero));
    }
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kTile; ++i) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) tiles[k][i] = widen_loaded<T>(stored[k][i]);
  }
}

}  // namespace ck
