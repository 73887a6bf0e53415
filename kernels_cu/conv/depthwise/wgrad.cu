// wgrad of a depthwise convolution, or one of small groups, into a split-K workspace.
//
// A thread accumulates one weight tile over `tiles_per_thread` tiles of dy. A weight tile is a
// channel tile of thread_tile.cuh, kIn of its input channels and one depth of the window. A block
// has kWeightTiles of them on neighbouring lanes, and its other threads split their pixels.
// If a group is one weight tile, x and dy are each read once.
#include "conv/depthwise/thread_tile.cuh"
#include "conv/partials.cuh"

namespace ck {

struct DepthwiseWgradParams {
  int64 weight_tiles;
  Divisor blocks_per_slice;
  Divisor input_channel_tiles;
  ViewStrides strides;
  SliceShape slice_shape;
  int64 tiles_per_thread;
};

// Adds up the sums of a block's threads that have the same weight tile, and calls `write(i, total)`
// in one of them. Shared memory holds kCount sums for each weight tile and warp.
template <int kWeightTiles, int kCount, class Real, class Write>
CK_DEVICE void reduce_weight_tiles(Real (&sums)[kCount], Write write) {
  const int tile = threadIdx.x % kWeightTiles;
  const auto shared = static_cast<Real(*)[kCount][kWeightTiles]>(dynamic_shared_memory());
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
#pragma unroll
    for (int distance = 16; distance >= kWeightTiles; distance /= 2) {
      sums[i] = ieee_add(sums[i], __shfl_xor_sync(~0u, sums[i], distance));
    }
    if (threadIdx.x % 32 < kWeightTiles) shared[threadIdx.x / 32][i][tile] = sums[i];
  }
  __syncthreads();
  for (int i = threadIdx.x / kWeightTiles; i < kCount; i += blockDim.x / kWeightTiles) {
    Real total = 0;
    for (int warp = 0; warp < blockDim.x / 32; ++warp) {
      total = ieee_add(total, shared[warp][i][tile]);
    }
    write(i, total);
  }
}

// Both forms become a predicated FMA. A thousand branches take seconds to compile, so float32
// selects. In float64 a select would cost two instructions, and tiles are half the size.
template <class Real> CK_DEVICE void fma_if(bool is_valid, Real a, Real b, Real& sum) {
  if constexpr (sizeof(Real) == 8) {
    if (is_valid) sum = ieee_fma(a, b, sum);
  } else {
    const Real next = ieee_fma(a, b, sum);
    sum = is_valid ? next : sum;
  }
}

// kRagged says that tiles reach past dy. Such pixels are skipped, since x may be infinite there.
template <class T, class Index, class Tile, int kWeightTiles, bool kRagged>
CK_KERNEL conv_depthwise_wgrad(const T* x, const T* dy, Compute<T>* workspace,
                               const DepthwiseParams& params, const DepthwiseWgradParams& wgrad) {
  using Real = Compute<T>;
  using H = typename Tile::Height;
  using W = typename Tile::Width;
  using Row = Real[W::kLast - W::kFirst + 1][Tile::kInputChannels];
  using Pointwise = Taps<1, 1, 1, 0, W::kTile, false>;
  constexpr int kChannels = Tile::kOutputChannels, kPerTap = Tile::kIn * kChannels;
  Index slice = blockIdx.x;
  const Index weight_tile =
      take_digit(slice, wgrad.blocks_per_slice) * kWeightTiles + threadIdx.x % kWeightTiles;
  Index depth_tap = weight_tile;
  Index group = take_digit(depth_tap, params.channel_tiles);
  const Index output_channel = take_digit(group, params.channel_tiles_per_group) * Tile::kOut;
  const Index input_channel = take_digit(depth_tap, wgrad.input_channel_tiles) * Tile::kIn;
  group *= Tile::kGroups;

  const int step = blockDim.x / kWeightTiles, length = step * wgrad.tiles_per_thread;
  const Index stop =
      weight_tile < wgrad.weight_tiles ? min((slice + 1) * length, Index(params.tile_count)) : 0;
  Real sums[H::kWindow * W::kWindow * kPerTap] = {};
#pragma unroll 1
  for (Index index = slice * length + threadIdx.x / kWeightTiles; index < stop; index += step) {
    const auto at = tile_coord<Tile, false>(index, params);
    const OutputRows<Tile, T, Index> dy_rows(
        dy, params.output, {at.image, 0, at.depth, at.row * H::kTile, at.col * W::kTile}, group,
        output_channel);
    Real dy_tile[H::kTile][W::kTile][kChannels];
#pragma unroll
    for (int h = 0; h < H::kTile; ++h) dy_rows.template load<Pointwise>(h, true, dy_tile[h]);

    const Index z = input_position<false>(params.depth, at.depth, depth_tap);
    const InputRows<Tile, T, Index> x_rows(
        x, params.input, {at.image, 0, z, at.row * H::kStep, at.col * W::kStep}, group,
        input_channel);
    for_each_row<Tile, Real>(x_rows, z >= 0, [&](int h, int tap_row, const Row& row) {
#pragma unroll
      for (int col = 0; col < W::kTile; ++col) {
        const bool is_valid = !kRagged || (dy_rows.has_row(h) & dy_rows.has_col(col));
#pragma unroll
        for (int n = 0; n < W::kWindow * kPerTap; ++n) {
          const int tap = n / kPerTap, i = n % kPerTap / kChannels, c = n % kChannels;
          const Real value = row[W::input(col, tap) - W::kFirst][Tile::input_channel(c, i)];
          Real& sum = sums[tap_row * W::kWindow * kPerTap + n];
          fma_if(is_valid, value, dy_tile[h][col][c], sum);
        }
      }
    });
  }

  const ViewStrides& strides = wgrad.strides;
  reduce_weight_tiles<kWeightTiles>(sums, [&](int n, Real total) {
    const int tap = n / kPerTap, i = n % kPerTap / kChannels, c = n % kChannels;
    const int64 offset = (group + c / Tile::kOut) * strides.outer[0] +
                         (output_channel + c % Tile::kOut) * strides.outer[1] +
                         (input_channel + i) * strides.outer[2] + depth_tap * strides.spatial[0] +
                         tap / W::kWindow * strides.spatial[1] +
                         tap % W::kWindow * strides.spatial[2];
    if (weight_tile < wgrad.weight_tiles) {
      write_partial(workspace, wgrad.slice_shape, slice, offset, total);
    }
  });
}

}  // namespace ck
