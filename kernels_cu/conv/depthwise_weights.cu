// Partial sums of dw for depthwise.cu's convolutions, which sum_parts.cu adds up.
//
// A thread has one set of weights: a unit of stencil.cuh, kIn of its source channels and one depth
// of the window. It goes through `tiles_each` tiles of dy. A block has kSets sets side by side, and
// its other threads share their tiles. x and dy are each read once, if a group is one set.
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"
#include "conv/partials.cuh"
#include "conv/stencil.cuh"

namespace ck {

struct WeightSets {
  int64 count;
  Divisor blocks;  // That hold them all.
  Divisor source_chunks;
  Strides strides;
  PartShape part_shape;
  int64 tiles_each;
};

// Adds up the sums of a block's threads that have the same set, and calls `write(i, total)` in one.
// Shared memory holds kCount sums for each set and warp.
template <int kSets, int kCount, class Real, class Write>
CK_DEVICE void merge_sets(Real (&sums)[kCount], Write write) {
  const int set = threadIdx.x % kSets;
  const auto shared = static_cast<Real(*)[kCount][kSets]>(dynamic_shared_memory());
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
#pragma unroll
    for (int distance = 16; distance >= kSets; distance /= 2) {
      sums[i] = ieee_add(sums[i], __shfl_xor_sync(~0u, sums[i], distance));
    }
    if (threadIdx.x % 32 < kSets) shared[threadIdx.x / 32][i][set] = sums[i];
  }
  __syncthreads();
  for (int i = threadIdx.x / kSets; i < kCount; i += blockDim.x / kSets) {
    Real total = 0;
    for (int warp = 0; warp < blockDim.x / 32; ++warp) {
      total = ieee_add(total, shared[warp][i][set]);
    }
    write(i, total);
  }
}

// kRagged says that tiles reach past dy. Such cells are skipped, since x may be infinite there.
template <class T, class Index, class U, int kSets, bool kRagged>
CK_KERNEL conv_depthwise_weights(const T* x, const T* dy, Compute<T>* partials,
                                 const Stencil& stencil, const WeightSets& sets) {
  using Real = Compute<T>;
  using H = typename U::Height;
  using W = typename U::Width;
  using Row = Real[W::kLast - W::kFirst + 1][U::kSources];
  using Cells = Taps<1, 1, 1, 0, W::kTile, false>;
  constexpr int kEach = U::kIn * U::kTargets, kCount = H::kWindow * W::kWindow * kEach;
  Index part = blockIdx.x;
  const Index set = take_digit(part, sets.blocks) * kSets + threadIdx.x % kSets;
  Index depth_tap = set;
  Index group = take_digit(depth_tap, stencil.units);
  const Index target_channel = take_digit(group, stencil.target_chunks) * U::kOut;
  const Index source_channel = take_digit(depth_tap, sets.source_chunks) * U::kIn;
  group *= U::kGroups;

  const int sharers = blockDim.x / kSets, length = sharers * sets.tiles_each;
  const Index stop = set < sets.count ? min((part + 1) * length, Index(stencil.count)) : 0;
  Real sums[kCount] = {};
#pragma unroll 1
  for (Index index = part * length + threadIdx.x / kSets; index < stop; index += sharers) {
    const auto tile = tile_at<U, false>(index, stencil);
    const Patch<T, Index, U::kTargets, U::kChannelsLast, U::kTargetPack> outputs(
        dy, stencil.target, {tile.image, 0, tile.depth, tile.row * H::kTile, tile.col * W::kTile},
        group, target_channel);
    Real slopes[H::kTile][W::kTile][U::kTargets];
#pragma unroll
    for (int h = 0; h < H::kTile; ++h) outputs.template load<Cells>(h, true, slopes[h]);

    const Index plane = source_cell<false>(stencil.depth, tile.depth, depth_tap);
    const Patch<T, Index, U::kSources, U::kChannelsLast, U::kSourcePack> cells(
        x, stencil.source, {tile.image, 0, plane, tile.row * H::kStep, tile.col * W::kStep}, group,
        source_channel);
    for_each_row<U, Real>(cells, plane >= 0, [&](int h, int tap_row, const Row& row) {
#pragma unroll
      for (int col = 0; col < W::kTile; ++col) {
        const bool is_there = !kRagged || (outputs.has_row(h) & outputs.has_col(col));
#pragma unroll
        for (int n = 0; n < W::kWindow * kEach; ++n) {
          const int tap = n / kEach, i = n % kEach / U::kTargets, t = n % U::kTargets;
          const Real value = row[W::source(col, tap) - W::kFirst][U::source_of(t, i)];
          Real& sum = sums[tap_row * W::kWindow * kEach + n];
          if (is_there) sum = ieee_fma(value, slopes[h][col][t], sum);
        }
      }
    });
  }

  const Strides& strides = sets.strides;
  merge_sets<kSets>(sums, [&](int n, Real total) {
    const int tap = n / kEach, i = n % kEach / U::kTargets, t = n % U::kTargets;
    const int64 offset = (group + t / U::kOut) * strides.outer[0] +
                         (target_channel + t % U::kOut) * strides.outer[1] +
                         (source_channel + i) * strides.outer[2] + depth_tap * strides.cells[0] +
                         tap / W::kWindow * strides.cells[1] + tap % W::kWindow * strides.cells[2];
    if (set < sets.count) write_partial(partials, sets.part_shape, part, offset, total);
  });
}

}  // namespace ck
