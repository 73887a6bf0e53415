// Resizing with any filter, and its gradient: a product with a banded matrix along each axis.
// Arrays are dense, as (images, depth, height, width, channels), and C order has one channel.
//
// A block makes a tile of the target's rows in two passes. The vertical one blends source rows,
// over depth and height, into shared memory with vector loads. The horizontal one then gathers from
// there, and each thread uses its column's weights for kRows rows. Where a tile's source columns do
// not fit, they come one window at a time. Taps of weight 0 are skipped, so they spread no NaN.
#include "common/channel_vector.cuh"
#include "resize/axis.cuh"

namespace ck {

struct SeparableParams {
  BandTable tables[3];
  int64 source_sizes[3];
  int64 rows;  // Of the target, in all images.
  int64 channels;
  Divisor tile_channels;
  Divisor channel_tiles;
  Divisor col_tiles;
  Divisor row_threads;   // The threads across a tile.
  Divisor window_packs;  // In a row of shared memory.
  int window_cols;
  int col_alignment;  // A window starts at a whole pack.
  int tile_cols;
  int tile_rows;
};

template <class Real, class Index> struct BandedMatrices {
  const Band<Index>* bands;
  const Real* weights;
  const BandTable (&tables)[3];

  CK_DEVICE Band<Index> band(int axis, Index target) const {
    return bands[Index(tables[axis].first_band) + target];
  }

  CK_DEVICE Real weight(int axis, Index target, Index tap) const {
    const BandTable& table = tables[axis];
    return weights[Index(table.first_weight) + tap * Index(table.targets.value) + target];
  }
};

// One pack of a target row, at source resolution. `source` points to it in the first row of all.
template <int kPack, class T, class Index, class Real>
CK_DEVICE Pack<Real, kPack> blend_rows(const T* source, const SeparableParams& params,
                                       const BandedMatrices<Real, Index>& matrices, Index row) {
  constexpr int kBatch = 4;
  const Index h = take_digit(row, params.tables[1].targets);
  const Index d = take_digit(row, params.tables[0].targets);
  const Band<Index> planes = matrices.band(0, d), rows = matrices.band(1, h);
  const Index height = params.source_sizes[1], row_taps = rows.end - rows.begin;
  const Index row_size = Index(params.source_sizes[2]) * Index(params.channels);
  const Index first_plane = row * Index(params.source_sizes[0]) + planes.begin;
  const Index first_row = first_plane * height + rows.begin;
  const Index plane_taps = row_taps ? planes.end - planes.begin : 0;

  Pack<Real, kPack> sums{};
  // Both axes' taps are one loop, so that a batch of loads is in flight however they divide.
#pragma unroll 1
  for (Index plane_tap = 0, row_tap = 0; plane_tap < plane_taps;) {
    RawPack<T, kPack> packs[kBatch] = {};
    Real weights[kBatch] = {};
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      if (plane_tap < plane_taps) {
        packs[n].load(source + (first_row + plane_tap * height + row_tap) * row_size);
        weights[n] = matrices.weight(0, d, plane_tap) * matrices.weight(1, h, row_tap);
      }
      const bool wraps = ++row_tap == row_taps;
      row_tap = wraps ? 0 : row_tap;
      plane_tap += wraps;
    }
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      if (weights[n] == 0) continue;
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        sums.values[i] = fma(weights[n], widen(packs[n][i]), sums.values[i]);
      }
    }
  }
  return sums;
}

// Loads are packs of kPack. A thread stores kWidth neighbouring elements in each of its kRows rows.
// With kOneWindow, the sums need no registers during the vertical pass.
template <class T, class Index, int kPack, int kWidth, int kRows, bool kOneWindow>
CK_KERNEL resize_separable(const T* source, const Index* bands, const Compute<T>* weights,
                           T* target, const SeparableParams& params) {
  using Real = Compute<T>;
  const BandedMatrices<Real, Index> matrices{reinterpret_cast<const Band<Index>*>(bands), weights,
                                             params.tables};
  Real* const shared = static_cast<Real*>(dynamic_shared_memory());
  const Index cols = params.tables[2].targets.value, channels = params.channels;
  const int tile_channels = params.tile_channels.value, pitch = params.window_packs.value * kPack;
  Index tile = blockIdx.x;
  const Index first_channel = take_digit(tile, params.channel_tiles) * tile_channels;
  const Index first_col = take_digit(tile, params.col_tiles) * params.tile_cols;
  const Index first_row = tile * params.tile_rows;
  const Index stop_col = min(first_col + params.tile_cols, cols);
  const int tile_rows = min(Index(params.tile_rows), Index(params.rows) - first_row);

  const auto [group, lane] = divide(int(threadIdx.x), params.row_threads);
  Division<int> own[kWidth];  // Columns and channels, within the tile.
  Band<Index> own_bands[kWidth] = {};
#pragma unroll
  for (int i = 0; i < kWidth; ++i) own[i] = divide(lane * kWidth + i, params.tile_channels);
  const bool has_work = group * kRows < tile_rows && first_col + own[0].quotient < stop_col &&
                        first_channel + own[0].remainder < channels;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if (has_work) own_bands[i] = matrices.band(2, first_col + own[i].quotient);
  }

  Real sums[kRows][kWidth] = {};
  const Index stop = matrices.band(2, stop_col - 1).end;
#pragma unroll 1
  for (Index window = matrices.band(2, first_col).begin & -params.col_alignment;;
       window += params.window_cols) {
#pragma unroll 1
    for (int item = threadIdx.x; item < tile_rows * int(params.window_packs.value);
         item += blockDim.x) {
      const auto [row, pack] = divide(item, params.window_packs);
      const auto [col, channel] = divide(pack * kPack, params.tile_channels);
      if (window + col >= stop || first_channel + channel >= channels) continue;
      const T* start = source + (window + col) * channels + first_channel + channel;
      const Pack<Real, kPack> blended = blend_rows<kPack>(start, params, matrices, first_row + row);
      using Part = Pack<Real, kPack * sizeof(Real) <= 16 ? kPack : kPack / 2>;
#pragma unroll
      for (int i = 0; i < kPack; i += sizeof(Part) / sizeof(Real)) {
        Part part;
        memcpy(&part, blended.values + i, sizeof part);
        store_vector(shared + item * kPack + i, part);
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Band<Index> band = own_bands[i];
      const Real* const own_rows = shared + group * kRows * pitch + own[i].remainder;
      const Index end = min(band.end, window + params.window_cols);
#pragma unroll 2
      for (Index at = max(band.begin, window); at < end; ++at) {
        const Real weight = matrices.weight(2, first_col + own[i].quotient, at - band.begin);
        if (weight == 0) continue;
        const Real* const column = own_rows + int(at - window) * tile_channels;
#pragma unroll
        for (int r = 0; r < kRows; ++r) sums[r][i] = fma(weight, column[r * pitch], sums[r][i]);
      }
    }
    if (kOneWindow || window + params.window_cols >= stop) break;
    __syncthreads();
  }

  if (!has_work) return;
  target += ((first_row + group * kRows) * cols + first_col + own[0].quotient) * channels +
            first_channel + own[0].remainder;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (group * kRows + r >= tile_rows) return;
    store_vector(target + r * cols * channels, narrowed<T>(sums[r]));
  }
}

}  // namespace ck
