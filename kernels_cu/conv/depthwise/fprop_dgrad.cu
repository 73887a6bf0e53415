// fprop or dgrad of a depthwise convolution, or one of small groups. See thread_tile.cuh.
//
// `w` is dense, with a channel tile's output channels last. In C order its other axes are (channel
// tile, input channel, taps...). In channels-last, where neighbouring lanes take neighbouring
// channel tiles, they are (input channel, taps..., channel tile).
#include "common/activations.cuh"
#include "common/virtual_block.cuh"
#include "conv/depthwise/thread_tile.cuh"

namespace ck {

// In one access if kCount allows, which then must be aligned.
template <class T, int kCount>
CK_DEVICE void load_channels(const T* start, Compute<T> (&values)[kCount]) {
  constexpr int kPack = (kCount & (kCount - 1)) == 0 && kCount * sizeof(T) <= 16 ? kCount : 1;
#pragma unroll
  for (int first = 0; first < kCount; first += kPack) {
    RawPack<T, kPack> pack;
    pack.load(start + first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) values[first + i] = widen(pack[i]);
  }
}

// kOnePlane says that a group has kIn input channels and the window no depth.
template <class T, class Out, class Bias, class Index, class Tile, class Function,
          bool kTransposed, bool kOnePlane>
CK_KERNEL conv_depthwise(const T* input, const T* w, const Bias* bias, Out* output,
                         const DepthwiseParams& params, Compute<T> first, Compute<T> second,
                         VirtualBlock vblock) {
  using Real = Compute<T>;
  using H = typename Tile::Height;
  using W = typename Tile::Width;
  using Row = Real[W::kLast - W::kFirst + 1][Tile::kInputChannels];
  constexpr int kChannels = Tile::kOutputChannels;
  if (global_thread(vblock) >= params.tile_count) return;
  const auto at = tile_coord<Tile, true>(Index(global_thread(vblock)), params);
  const auto channel_tile = divide(at.channel_tile, params.channel_tiles_per_group);
  const Index group = channel_tile.quotient * Tile::kGroups;

  const int channels = kOnePlane ? Tile::kIn : params.input_channels;
  const int depth = kOnePlane ? 1 : params.depth.window;
  const Index tap_stride =
      Tile::kChannelsLast ? Index(params.channel_tiles.value) * kChannels : kChannels;
  const Index plane_stride = H::kWindow * W::kWindow * tap_stride;
  w += at.channel_tile * (Tile::kChannelsLast ? kChannels : channels * depth * plane_stride);

  Real sums[H::kTile][W::kTile][kChannels] = {};
#pragma unroll 1
  for (int d = 0; d < depth; ++d) {
    const Index z = input_position<kTransposed>(params.depth, at.depth, Index(d));
    if (kTransposed && !kOnePlane && z < 0) continue;
    const TileCoord<Index> origin{at.image, 0, z, at.row * H::kStep, at.col * W::kStep};
#pragma unroll 1
    for (int channel = 0; channel < channels; channel += Tile::kIn) {
      const T* plane = opaque(w + (channel * depth + d) * plane_stride);
      const InputRows<Tile, T, Index> rows(input, params.input, origin, group, channel);
      for_each_row<Tile, Real>(rows, z >= 0, [&](int h, int tap_row, const Row& row) {
#pragma unroll
        for (int n = 0; n < W::kWindow * Tile::kIn; ++n) {
          const int tap = n / Tile::kIn, i = n % Tile::kIn;
          const Index offset = (tap_row * W::kWindow + tap) * tap_stride + i * depth * plane_stride;
          Real weights[kChannels];
          load_channels(plane + offset, weights);
#pragma unroll
          for (int m = 0; m < W::kTile * kChannels; ++m) {
            const int col = m / kChannels, c = m % kChannels;
            if (!W::has_input(col, tap)) continue;
            const Real value = row[W::input(col, tap) - W::kFirst][Tile::input_channel(c, i)];
            sums[h][col][c] = ieee_fma(value, weights[c], sums[h][col][c]);
          }
        }
      });
    }
  }

  const TileCoord<Index> origin{at.image, 0, at.depth, at.row * H::kTile, at.col * W::kTile};
  const OutputRows<Tile, Out, Index> rows(output, params.output, origin, group,
                                          channel_tile.remainder * Tile::kOut);
  Real biases[kChannels];
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    biases[c] = bias ? widen(bias[at.channel_tile * kChannels + c]) : 0;
  }
#pragma unroll
  for (int h = 0; h < H::kTile; ++h) {
#pragma unroll
    for (int m = 0; m < W::kTile * kChannels; ++m) {
      Real& sum = sums[h][m / kChannels][m % kChannels];
      sum = Function{{first, second}}.value(ieee_add(sum, biases[m % kChannels]));
    }
    rows.store(h, sums[h]);
  }
}

}  // namespace ck
