// What the depthwise kernels share. They also take groups of a few channels.
//
// A thread computes a register tile of pixels in one plane, for one channel tile: kGroups groups,
// and kOut output channels of each. The window's rows and columns are unrolled (common/taps.cuh),
// and its depth is a run-time loop. A thread loads each input row that it needs once, in aligned
// packs. There is no shared memory: the caches serve the halos.
#pragma once
#include "common/pack.cuh"
#include "common/taps.cuh"
#include "conv/view.cuh"

namespace ck {

// kIn of a group's input channels are loaded at once. Several groups require channels-last, and
// one channel in each. In channels-last, an access moves the channels of one pixel. In C order it
// moves a pack of pixels, which must divide the row's length and the step between tiles.
// kLoopsOverRows makes the window's rows a run-time loop too. wgrad cannot use it, since its
// accumulators are indexed by the tap.
template <class H, class W, int kGroupCount, int kInputsPerGroup, int kOutputsPerGroup,
          bool kIsChannelsLast, int kInputPixels, int kOutputPixels, bool kRowLoop>
struct ThreadTile {
  using Height = H;
  using Width = W;
  static constexpr int kGroups = kGroupCount, kIn = kInputsPerGroup, kOut = kOutputsPerGroup;
  static constexpr int kInputChannels = kGroups * kIn, kOutputChannels = kGroups * kOut;
  static constexpr bool kChannelsLast = kIsChannelsLast, kLoopsOverRows = kRowLoop;
  static constexpr int kInputPack = kInputPixels, kOutputPack = kOutputPixels;

  // The ith input channel of output channel c.
  static CK_DEVICE int input_channel(int c, int i) { return c / kOut * kIn + i; }
};

struct ImageLayout {
  ViewStrides strides;
  int64 rows;
  int64 cols;
};

struct DepthwiseParams {
  ImageLayout input;
  ImageLayout output;
  ConvAxis depth;
  int64 input_channels;  // In a group.
  Divisor channel_tiles_per_group;
  Divisor channel_tiles;
  Divisor tiles[3];  // Along the output's depth, height and width.
  int64 tile_count;  // In all images. Except in wgrad, it counts each channel tile too.
};

template <class Index> struct TileCoord {
  Index image;
  Index channel_tile;
  Index depth;
  Index row;
  Index col;
};

// Neighbouring threads take tiles that are neighbours in memory.
template <class Tile, bool kHasChannelTile, class Index>
CK_DEVICE TileCoord<Index> tile_coord(Index index, const DepthwiseParams& params) {
  constexpr bool kLast = Tile::kChannelsLast;
  TileCoord<Index> at{};
  if (kHasChannelTile && kLast) at.channel_tile = take_digit(index, params.channel_tiles);
  at.col = take_digit(index, params.tiles[2]);
  at.row = take_digit(index, params.tiles[1]);
  at.depth = take_digit(index, params.tiles[0]);
  if (kHasChannelTile && !kLast) at.channel_tile = take_digit(index, params.channel_tiles);
  at.image = index;
  return at;
}

// Predicated access to rows of kChannels channels, relative to an origin in pixels.
// Whatever is outside the image loads as 0, and is not stored.
template <class T, class Index, int kChannels, bool kChannelsLast, int kPack> class RowAccessor {
 public:
  CK_DEVICE RowAccessor(const T* data, const ImageLayout& image, const TileCoord<Index>& origin,
                        Index group, Index channel)
      : image_(image), row_(origin.row), col_(origin.col) {
    const ViewStrides& strides = image.strides;
    const Index plane = origin.image * Index(strides.outer[0]) + group * Index(strides.outer[1]) +
                        channel * Index(strides.outer[2]) +
                        origin.depth * Index(strides.spatial[0]);
    const Index along = kChannelsLast ? col_ * Index(strides.spatial[2]) : col_;
    origin_ = opaque(const_cast<T*>(data) + (plane + row_ * Index(strides.spatial[1]) + along));
  }

  CK_DEVICE bool has_row(int h) const { return wrapping(row_ + h) < Wrapping<Index>(image_.rows); }
  CK_DEVICE bool has_col(int w) const { return wrapping(col_ + w) < Wrapping<Index>(image_.cols); }

  // The pixels of row h that the taps W read, from column W::kFirst on.
  template <class W, int kCount, class Real>
  CK_DEVICE void load(int h, bool is_valid, Real (&pixels)[kCount][kChannels]) const {
    constexpr int kStart = floor_div(W::kFirst, kPack), kStop = floor_div(W::kLast, kPack) + 1;
    load_packs<W, kStart, kStop>(row_start(h), is_valid && has_row(h), pixels);
  }

  template <int kCount, class Real>
  CK_DEVICE void store(int h, const Real (&pixels)[kCount][kChannels]) const {
    T* start = row_start(h);
#pragma unroll
    for (int n = 0; n < kCount / kPack * kAccesses; ++n) {
      const int w = n / kAccesses * kPack, channel = n % kAccesses;
      Pack<T, kPack * kChannelPack> pack;
#pragma unroll
      for (int i = 0; i < kPack * kChannelPack; ++i) {
        pack.values[i] = narrow<T>(pixels[w + i / kChannelPack][channel + i % kChannelPack]);
      }
      if (has_row(h) && has_col(w)) store_vector(address(start, w, channel), pack);
    }
  }

 private:
  // The channels in one access, and the accesses that a pixel needs.
  static constexpr int kChannelPack = kChannelsLast ? kChannels : 1;
  static constexpr int kAccesses = kChannels / kChannelPack;

  static CK_DEVICE T* moved(T* start, int count, int64 stride) {
    return start + count * Index(stride);
  }

  CK_DEVICE T* row_start(int h) const {
    return opaque(moved(origin_, h, image_.strides.spatial[1]));
  }

  CK_DEVICE T* address(T* start, int w, int channel) const {
    const ViewStrides& strides = image_.strides;
    if (kChannelsLast) return moved(start, w, strides.spatial[2]);
    return moved(start, channel, strides.outer[2]) + w;
  }

  // Bisects, since NVRTC limits the depth of recursion and a dilated row has hundreds of packs.
  template <class W, int kStart, int kStop, int kCount, class Real>
  CK_DEVICE void load_packs(T* start, bool is_valid, Real (&pixels)[kCount][kChannels]) const {
    constexpr int kAt = kStart * kPack, kMiddle = kStart + (kStop - kStart) / 2;
    if constexpr (!W::reads_any(kAt, kStop * kPack)) {
      return;
    } else if constexpr (kMiddle == kStart) {
      load_pack<W::kFirst, kAt, kPack>(start, is_valid && has_col(kAt), pixels);
    } else {
      load_packs<W, kStart, kMiddle>(start, is_valid, pixels);
      load_packs<W, kMiddle, kStop>(start, is_valid, pixels);
    }
  }

  // Halves the load while the other half is unused, as it often is in the halo.
  template <int kFirst, int kAt, int kWidth, int kCount, class Real>
  CK_DEVICE void load_pack(T* start, bool is_valid, Real (&pixels)[kCount][kChannels]) const {
    constexpr int kMiddle = kAt + kWidth / 2;
    if constexpr (kWidth > 1 && (kFirst >= kMiddle || kFirst + kCount <= kMiddle)) {
      load_pack<kFirst, (kFirst >= kMiddle ? kMiddle : kAt), kWidth / 2>(start, is_valid, pixels);
    } else {
#pragma unroll
      for (int channel = 0; channel < kAccesses; ++channel) {
        RawPack<T, kWidth * kChannelPack> pack{};
        if (is_valid) pack.load(address(start, kAt, channel));
#pragma unroll
        for (int i = 0; i < kWidth * kChannelPack; ++i) {
          const int w = kAt + i / kChannelPack - kFirst;
          if (w >= 0 && w < kCount) pixels[w][channel + i % kChannelPack] = widen(pack[i]);
        }
      }
    }
  }

  const ImageLayout& image_;
  Index row_, col_;
  T* origin_;
};

template <class Tile, class T, class Index>
using InputRows =
    RowAccessor<T, Index, Tile::kInputChannels, Tile::kChannelsLast, Tile::kInputPack>;

template <class Tile, class T, class Index>
using OutputRows =
    RowAccessor<T, Index, Tile::kOutputChannels, Tile::kChannelsLast, Tile::kOutputPack>;

// Calls `visit(h, tap, row)` for each output row h of a tile, and each input row that it reads.
template <class Tile, class Real, class Input, class Visit>
CK_DEVICE void for_each_row(const Input& input, bool is_valid, Visit visit) {
  using H = typename Tile::Height;
  using W = typename Tile::Width;
  // Dilation leaves most rows unread, and unrolling hundreds of those takes NVRTC minutes.
  constexpr int kSpan = H::kLast - H::kFirst + 1, kPairs = H::kWindow * H::kTile;
  constexpr bool kByTaps = kSpan > kPairs;
  constexpr int kRows = kByTaps ? kPairs : kSpan;
  const auto visit_row = [&](int n) {
    const int input_h = kByTaps ? H::input(n % H::kTile, n / H::kTile) : H::kFirst + n;
    Real row[W::kLast - W::kFirst + 1][Tile::kInputChannels];
    input.template load<W>(input_h, is_valid, row);
#pragma unroll
    for (int h = 0; h < H::kTile; ++h) {
      const int tap = H::tap(h, input_h);
      if (tap >= 0 && (!kByTaps || n == tap * H::kTile + h)) visit(h, tap, row);
    }
  };
  if constexpr (Tile::kLoopsOverRows) {
#pragma unroll 1
    for (int n = 0; n < kRows; ++n) visit_row(n);
  } else {
#pragma unroll
    for (int n = 0; n < kRows; ++n) visit_row(n);
  }
}

}  // namespace ck
