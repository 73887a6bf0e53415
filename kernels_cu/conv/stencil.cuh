// What the depthwise kernels share. They also take groups of a few channels.
//
// A thread has a tile of cells in one plane, for one unit: kGroups groups, and kOut of the target's
// channels in each. The window's rows and columns are known at compile time (common/taps.cuh), and
// its depth is not. A thread reads each source row that its tile needs once, in aligned packs.
// Where tiles overlap, the caches serve them.
#pragma once
#include "common/pack.cuh"
#include "common/taps.cuh"
#include "conv/geometry.cuh"

namespace ck {

// kIn of a group's source channels are read at once. Several groups require that they have one
// channel each, and channels-last. There an access moves the channels of one cell. In C order it
// moves several cells of a row, in packs that must divide its length and the tiles' step.
template <class H, class W, int kGroupCount, int kSourceChannels, int kTargetChannels,
          bool kIsChannelsLast, int kSourceCells, int kTargetCells>
struct Unit {
  using Height = H;
  using Width = W;
  static constexpr int kGroups = kGroupCount, kIn = kSourceChannels, kOut = kTargetChannels;
  static constexpr int kSources = kGroups * kIn, kTargets = kGroups * kOut;
  static constexpr bool kChannelsLast = kIsChannelsLast;
  static constexpr int kSourcePack = kSourceCells, kTargetPack = kTargetCells;

  // Which of a cell's source channels is the ith of target channel t.
  static CK_DEVICE int source_of(int t, int i) { return t / kOut * kIn + i; }
};

struct Image {
  Strides strides;
  int64 rows;
  int64 cols;
};

struct Stencil {
  Image source;
  Image target;
  Slide depth;
  int64 source_channels;  // In a group.
  Divisor target_chunks;  // Units that share a group.
  Divisor units;
  Divisor tiles[3];  // Along the target's depth, height and width.
  int64 count;       // Of tiles in all images, and for y and dx, in all units.
};

template <class Index> struct Tile {
  Index image;
  Index unit;
  Index depth;
  Index row;
  Index col;
};

// Neighbouring threads take what is neighbouring in memory.
template <class U, bool kHasUnit, class Index>
CK_DEVICE Tile<Index> tile_at(Index index, const Stencil& stencil) {
  Tile<Index> tile{};
  if (kHasUnit && U::kChannelsLast) tile.unit = take_digit(index, stencil.units);
  tile.col = take_digit(index, stencil.tiles[2]);
  tile.row = take_digit(index, stencil.tiles[1]);
  tile.depth = take_digit(index, stencil.tiles[0]);
  if (kHasUnit && !U::kChannelsLast) tile.unit = take_digit(index, stencil.units);
  tile.image = index;
  return tile;
}

// The cells around a corner, in kChannels channels. Outside the image they read as 0.
template <class T, class Index, int kChannels, bool kChannelsLast, int kPack> class Patch {
 public:
  CK_DEVICE Patch(const T* data, const Image& image, const Tile<Index>& corner, Index group,
                  Index channel)
      : image_(image), row_(corner.row), col_(corner.col) {
    const Strides& strides = image.strides;
    const Index plane = corner.image * Index(strides.outer[0]) + group * Index(strides.outer[1]) +
                        channel * Index(strides.outer[2]) + corner.depth * Index(strides.cells[0]);
    const Index along = kChannelsLast ? col_ * Index(strides.cells[2]) : col_;
    corner_ = opaque(const_cast<T*>(data) + (plane + row_ * Index(strides.cells[1]) + along));
  }

  CK_DEVICE bool has_row(int h) const { return wrapping(row_ + h) < Wrapping<Index>(image_.rows); }
  CK_DEVICE bool has_col(int w) const { return wrapping(col_ + w) < Wrapping<Index>(image_.cols); }

  // The cells of row h that the taps W read, from column W::kFirst on.
  template <class W, int kCount, class Real>
  CK_DEVICE void load(int h, bool is_there, Real (&cells)[kCount][kChannels]) const {
    constexpr int kStart = floor_div(W::kFirst, kPack), kStop = floor_div(W::kLast, kPack) + 1;
    load_packs<W, kStart, kStop>(row_start(h), is_there && has_row(h), cells);
  }

  template <int kCount, class Real>
  CK_DEVICE void store(int h, const Real (&cells)[kCount][kChannels]) const {
    T* start = row_start(h);
#pragma unroll
    for (int n = 0; n < kCount / kPack * kAccesses; ++n) {
      const int w = n / kAccesses * kPack, channel = n % kAccesses;
      Pack<T, kPack * kTogether> pack;
#pragma unroll
      for (int i = 0; i < kPack * kTogether; ++i) {
        pack.values[i] = narrow<T>(cells[w + i / kTogether][channel + i % kTogether]);
      }
      if (has_row(h) && has_col(w)) store_vector(address(start, w, channel), pack);
    }
  }

 private:
  // The channels in one access, and the accesses that a cell needs.
  static constexpr int kTogether = kChannelsLast ? kChannels : 1, kAccesses = kChannels / kTogether;

  static CK_DEVICE T* moved(T* start, int count, int64 stride) {
    return start + count * Index(stride);
  }

  CK_DEVICE T* row_start(int h) const { return opaque(moved(corner_, h, image_.strides.cells[1])); }

  CK_DEVICE T* address(T* start, int w, int channel) const {
    const Strides& strides = image_.strides;
    if (kChannelsLast) return moved(start, w, strides.cells[2]);
    return moved(start, channel, strides.outer[2]) + w;
  }

  // By halves, since NVRTC limits the depth of recursion and a dilated row has hundreds of packs.
  template <class W, int kStart, int kStop, int kCount, class Real>
  CK_DEVICE void load_packs(T* start, bool is_there, Real (&cells)[kCount][kChannels]) const {
    constexpr int kAt = kStart * kPack, kMiddle = kStart + (kStop - kStart) / 2;
    if constexpr (!W::reads_any(kAt, kStop * kPack)) {
      return;
    } else if constexpr (kMiddle == kStart) {
      load_pack<W::kFirst, kAt, kPack>(start, is_there && has_col(kAt), cells);
    } else {
      load_packs<W, kStart, kMiddle>(start, is_there, cells);
      load_packs<W, kMiddle, kStop>(start, is_there, cells);
    }
  }

  // Often only half of a neighbour's pack is needed, or less.
  template <int kFirst, int kAt, int kCells, int kCount, class Real>
  CK_DEVICE void load_pack(T* start, bool is_there, Real (&cells)[kCount][kChannels]) const {
    constexpr int kMiddle = kAt + kCells / 2;
    if constexpr (kCells > 1 && (kFirst >= kMiddle || kFirst + kCount <= kMiddle)) {
      load_pack<kFirst, (kFirst >= kMiddle ? kMiddle : kAt), kCells / 2>(start, is_there, cells);
    } else {
#pragma unroll
      for (int channel = 0; channel < kAccesses; ++channel) {
        RawPack<T, kCells * kTogether> held{};
        if (is_there) held.load(address(start, kAt, channel));
#pragma unroll
        for (int i = 0; i < kCells * kTogether; ++i) {
          const int w = kAt + i / kTogether - kFirst;
          if (w >= 0 && w < kCount) cells[w][channel + i % kTogether] = widen(held[i]);
        }
      }
    }
  }

  const Image& image_;
  Index row_, col_;
  T* corner_;
};

// Calls `take(h, tap, row)` for each row h of a tile, and each source row that reaches it.
template <class U, class Real, class Source, class Take>
CK_DEVICE void for_each_row(const Source& source, bool is_there, Take take) {
  using H = typename U::Height;
  using W = typename U::Width;
  // Dilation leaves most rows unread, and unrolling hundreds of those takes NVRTC minutes.
  constexpr int kSpan = H::kLast - H::kFirst + 1, kPairs = H::kWindow * H::kTile;
  constexpr bool kByTaps = kSpan > kPairs;
#pragma unroll
  for (int n = 0; n < (kByTaps ? kPairs : kSpan); ++n) {
    const int source_h = kByTaps ? H::source(n % H::kTile, n / H::kTile) : H::kFirst + n;
    Real row[W::kLast - W::kFirst + 1][U::kSources];
    source.template load<W>(source_h, is_there, row);
#pragma unroll
    for (int h = 0; h < H::kTile; ++h) {
      const int tap = H::tap(h, source_h);
      if (tap >= 0 && (!kByTaps || n == tap * H::kTile + h)) take(h, tap, row);
    }
  }
}

}  // namespace ck
