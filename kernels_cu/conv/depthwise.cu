// y or dx of a depthwise convolution, or one of small groups. stencil.cuh lays out the threads.
//
// `w` is dense, with a unit's target channels last. Its other axes are (unit, source channel,
// taps...) in C order and (source channel, taps..., unit) for channels-last, where lanes are units.
#include "common/activations.cuh"
#include "common/virtual_block.cuh"
#include "conv/stencil.cuh"

namespace ck {

// In one access if that can be done, which then must be aligned.
template <class T, int kCount>
CK_DEVICE void load_channels(const T* start, Compute<T> (&values)[kCount]) {
  constexpr int kPack = (kCount & (kCount - 1)) == 0 && kCount * sizeof(T) <= 16 ? kCount : 1;
#pragma unroll
  for (int first = 0; first < kCount; first += kPack) {
    RawPack<T, kPack> held;
    held.load(start + first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) values[first + i] = widen(held[i]);
  }
}

// With kSingle, a group has kIn source channels and the window no depth.
template <class T, class Out, class Index, class U, class Function, bool kTransposed, bool kSingle>
CK_KERNEL conv_depthwise(const T* source, const T* w, const T* bias, Out* target,
                         const Stencil& stencil, Compute<T> first, Compute<T> second, VirtualBlock vblock) {
  using Real = Compute<T>;
  using H = typename U::Height;
  using W = typename U::Width;
  using Source = Patch<T, Index, U::kSources, U::kChannelsLast, U::kSourcePack>;
  using Row = Real[W::kLast - W::kFirst + 1][U::kSources];
  if (global_thread(vblock) >= stencil.count) return;
  const auto tile = tile_at<U, true>(Index(global_thread(vblock)), stencil);
  const auto chunk = divide(tile.unit, stencil.target_chunks);
  const Index group = chunk.quotient * U::kGroups;

  const int channels = kSingle ? U::kIn : stencil.source_channels;
  const int depth = kSingle ? 1 : stencil.depth.window;
  const Index tap_pitch = U::kChannelsLast ? Index(stencil.units.value) * U::kTargets : U::kTargets;
  const Index plane_pitch = H::kWindow * W::kWindow * tap_pitch;
  w += tile.unit * (U::kChannelsLast ? U::kTargets : channels * depth * plane_pitch);

  Real sums[H::kTile][W::kTile][U::kTargets] = {};
#pragma unroll 1
  for (int d = 0; d < depth; ++d) {
    const Index z = source_cell<kTransposed>(stencil.depth, tile.depth, Index(d));
    if (kTransposed && !kSingle && z < 0) continue;
    const Tile<Index> corner{tile.image, 0, z, tile.row * H::kStep, tile.col * W::kStep};
#pragma unroll 1
    for (int channel = 0; channel < channels; channel += U::kIn) {
      const T* weights = opaque(w + (channel * depth + d) * plane_pitch);
      const Source patch(source, stencil.source, corner, group, channel);
      for_each_row<U, Real>(patch, z >= 0, [&](int h, int tap_row, const Row& row) {
#pragma unroll
        for (int n = 0; n < W::kWindow * U::kIn; ++n) {
          const int tap = n / U::kIn, i = n % U::kIn;
          const Index at = (tap_row * W::kWindow + tap) * tap_pitch + i * depth * plane_pitch;
          Real factors[U::kTargets];
          load_channels(weights + at, factors);
#pragma unroll
          for (int m = 0; m < W::kTile * U::kTargets; ++m) {
            const int col = m / U::kTargets, t = m % U::kTargets;
            if (!W::has_source(col, tap)) continue;
            const Real value = row[W::source(col, tap) - W::kFirst][U::source_of(t, i)];
            sums[h][col][t] = ieee_fma(value, factors[t], sums[h][col][t]);
          }
        }
      });
    }
  }

  const Tile<Index> corner{tile.image, 0, tile.depth, tile.row * H::kTile, tile.col * W::kTile};
  const Patch<Out, Index, U::kTargets, U::kChannelsLast, U::kTargetPack> patch(
      target, stencil.target, corner, group, chunk.remainder * U::kOut);
  Real biases[U::kTargets];
#pragma unroll
  for (int t = 0; t < U::kTargets; ++t) {
    biases[t] = bias ? widen(bias[tile.unit * U::kTargets + t]) : 0;
  }
#pragma unroll
  for (int h = 0; h < H::kTile; ++h) {
#pragma unroll
    for (int m = 0; m < W::kTile * U::kTargets; ++m) {
      Real& sum = sums[h][m / U::kTargets][m % U::kTargets];
      sum = Function{{first, second}}.value(ieee_add(sum, biases[m % U::kTargets]));
    }
    patch.store(h, sums[h]);
  }
}

}  // namespace ck
