// Pooling with a small window, and its gradient, as a gather: no result is written twice.
//
// A thread makes one tile of results (see stencil.cuh). It reads each source row that the tile
// needs once, in aligned packs, and every loop unrolls. Where tiles overlap, the caches serve them.
// `argmax` lies as y does. It is written forward, where `target` may be null, and read backward.
#include "pooling/stencil.cuh"

namespace ck {

template <class T, class Index, class S, int kPool, bool kBackward> struct PoolTile {
  using Real = Compute<T>;
  using D = typename S::Depth;
  using H = typename S::Height;
  using W = typename S::Width;
  // A value and, for kArgmax, the tap that it came through or goes back through.
  using Cell = Best<Real, int>;
  static constexpr int kLayers = S::kLayers, kRow = W::kLast - W::kFirst + 1;
  static constexpr bool kTakesMax = !kBackward && (kPool == kMax || kPool == kArgmax);

  const Planes& planes;
  const Place<Index> tile;
  Cell results[D::kTile][H::kTile][W::kTile][kLayers];

  CK_DEVICE bool is_inside(bool is_output, const Place<Index>& cell) const {
    bool inside = true;
#pragma unroll
    for (int a = 3 - S::kRank; a < 3; ++a) {
      const Index size = is_output ? planes.axes[a].outputs.value : planes.axes[a].inputs.value;
      inside &= sizeof(Index) == 4 ? unsigned(cell.at[a]) < unsigned(size)
                                   : uint64(cell.at[a]) < uint64(size);
    }
    return inside;
  }

  CK_DEVICE Index offset(bool is_output, const Place<Index>& cell) const {
    return offset_of<S::kRank, S::kChannels>(planes, is_output, cell);
  }

  static CK_DEVICE Real combine(Real a, Real b) { return kTakesMax ? max_or_nan(a, b) : a + b; }

  // Reads kCells cells, the first of which is `w`, and keeps those that the row needs.
  template <int kCells>
  CK_DEVICE void load_cells(const T* source, const uint8* argmax, int d, int h, int w,
                            Cell (&row)[kRow][kLayers]) const {
    constexpr int kCount = kCells * kLayers;
    constexpr bool kFollowsTaps = kBackward && kPool == kArgmax;
    // From the row's corner, so that in C order `w` becomes part of the instruction.
    const Index corner = offset(kBackward, S::source(tile, d, h, 0));
    const Index along = S::kChannels ? w * Index(planes.channels) : w;
    const T* address = opaque(source + corner) + along;
    const uint8* tap_address = kFollowsTaps ? opaque(argmax + corner) + along : nullptr;
    auto values = RawPack<T, kCount>::filled(kTakesMax ? minus_infinity<T>() : T{});
    auto taps = RawPack<uint8, kCount>::filled(0);
    const bool is_there = is_inside(kBackward, S::source(tile, d, h, w));
    if (is_there) values.load(address);
    if (is_there && kFollowsTaps) taps.load(tap_address);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int at = w + i / kLayers;
      if (at < W::kFirst || at > W::kLast) continue;
      Real value = widen(values[i]);
      if (kBackward && kPool == kMean) {
        value = mean_of<T>(value, S::counted(planes, S::source(tile, d, h, at)));
      }
      row[at - W::kFirst][i % kLayers] = {value, taps[i]};
    }
  }

  CK_DEVICE void load_row(const T* source, const uint8* argmax, int d, int h,
                          Cell (&row)[kRow][kLayers]) const {
    constexpr int kPack = S::kSourcePack;
#pragma unroll
    for (int w = floor_div(W::kFirst, kPack) * kPack; w <= W::kLast; w += kPack) {
      // Often just one cell of a neighbour's pack is needed.
      if (w + kPack - 1 == W::kFirst || w == W::kLast) {
        load_cells<1>(source, argmax, d, h, max(w, int(W::kFirst)), row);
      } else {
        load_cells<kPack>(source, argmax, d, h, w, row);
      }
    }
  }

  // Adds a source row to a row of results, which it reaches through the taps from `first_tap` on.
  static CK_DEVICE void take_row(const Cell (&row)[kRow][kLayers], int first_tap,
                                 Cell (&line)[W::kTile][kLayers]) {
#pragma unroll
    for (int i = 0; i < W::kTile * kLayers; ++i) {
      Cell& result = line[i / kLayers][i % kLayers];
      const bool is_first_row = !kBackward && first_tap == 0;
      // The row is reduced on its own, so that results above one another share that work.
      Real part = 0;
      bool has_part = false;
#pragma unroll
      for (int w = W::kFirst; w <= W::kLast; ++w) {
        const int tap = W::tap(i / kLayers, w);
        const Cell cell = row[w - W::kFirst][i % kLayers];
        if (tap < 0) continue;
        if (kPool != kArgmax || (is_first_row && tap == 0)) {
          part = has_part ? combine(part, cell.value) : cell.value;
          has_part = true;
          if (is_first_row) result.value = part;
        } else if (!kBackward) {
          result.offer(cell.value, first_tap + tap);
        } else if (cell.tap == first_tap + tap) {
          result.value += cell.value;
        }
      }
      if (has_part && !is_first_row) result.value = combine(result.value, part);
    }
  }

  CK_DEVICE void store_row(T* target, Index start, uint8* argmax, int d, int h) const {
    constexpr int kCount = S::kTargetPack * kLayers;
#pragma unroll
    for (int w = 0; w < W::kTile; w += S::kTargetPack) {
      Pack<T, kCount> values;
      Pack<uint8, kCount> taps;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        Cell result = results[d][h][w + i / kLayers][i % kLayers];
        if (kPool == kEvenMean) {
          const bool is_exact = (S::kWindow & (S::kWindow - 1)) == 0;
          result.value =
              is_exact ? result.value / S::kWindow : mean_of<T>(result.value, S::kWindow);
        }
        if (kPool == kMean && !kBackward) {
          const Place<Index> output = S::target(tile, d, h, w + i / kLayers);
          result.value = mean_of<T>(result.value, S::counted(planes, output));
        }
        values.values[i] = narrow<T>(result.value);
        taps.values[i] = result.tap;
      }
      const Place<Index> cell = S::target(tile, d, h, w);
      const bool is_there = is_inside(!kBackward, cell), notes_taps = kTakesMax && kPool == kArgmax;
      const Index at = offset(!kBackward, cell);
      if (is_there && (!notes_taps || target)) store_vector(target + (at - start), values);
      if (is_there && notes_taps) store_vector(argmax + at, taps);
    }
  }

  // `target` begins at the offset `start` of the whole array.
  CK_DEVICE void run(const T* source, T* target, Index start, uint8* argmax) {
    // Padding never beats a result, which therefore starts with its first real tap.
    for_each_row([&](int d, int h) {
#pragma unroll
      for (int i = 0; i < W::kTile * kLayers; ++i) {
        const int tap = S::first_tap(S::target(tile, d, h, i / kLayers));
        results[d][h][i / kLayers][i % kLayers] = {0, tap};
      }
    });
#pragma unroll
    for (int source_d = D::kFirst; source_d <= D::kLast; ++source_d) {
#pragma unroll
      for (int source_h = H::kFirst; source_h <= H::kLast; ++source_h) {
        Cell row[kRow][kLayers];
        load_row(source, argmax, source_d, source_h, row);
        for_each_row([&](int d, int h) {
          const int tap_d = D::tap(d, source_d), tap_h = H::tap(h, source_h);
          if (tap_d >= 0 && tap_h >= 0) take_row(row, S::tap(tap_d, tap_h, 0), results[d][h]);
        });
      }
    }
    for_each_row([&](int d, int h) { store_row(target, start, argmax, d, h); });
  }

  template <class Visit> static CK_DEVICE void for_each_row(Visit visit) {
#pragma unroll
    for (int i = 0; i < D::kTile * H::kTile; ++i) visit(i / H::kTile, i % H::kTile);
  }
};

// Copies [start, stop) of an array from `stage`, which begins at the pack that holds `start`.
template <class T, class Index>
CK_DEVICE void unstage(const T* stage, T* array, Index start, Index stop) {
  constexpr int kWidth = 16 / sizeof(T);
  const int head = start % kWidth, end = stop - start + head, tail = end - end % kWidth;
  array += start - head;
  for (int i = (threadIdx.x + (head > 0)) * kWidth; i < tail; i += blockDim.x * kWidth) {
    store_vector(array + i, load_vector<Pack<T, kWidth>>(stage + i));
  }
  const int i = threadIdx.x;
  if (head > 0 && i >= head && i < min(end, kWidth)) array[i] = stage[i];
  if (tail + i >= head && tail + i < end) array[tail + i] = stage[tail + i];
}

// Where tiles would write parts of sectors, kStaged gathers a block's results in shared memory.
// That requires an aligned target, and that a block's tiles cover one stretch of it.
template <class T, class Index, class Stencil, int kPool, bool kBackward, bool kStaged>
CK_KERNEL pool_tiles(const T* source, T* target, uint8* argmax, const Planes& planes) {
  using Tile = PoolTile<T, Index, Stencil, kPool, kBackward>;
  const auto place = [&](Index tile) {
    return place_of<Stencil::kRank, Stencil::kChannels>(planes, tile);
  };
  const Index first = blockIdx.x * Index(planes.block_tiles), tile = first + threadIdx.x;
  const Index last = min(first + Index(planes.block_tiles), Index(planes.tiles));
  if constexpr (kStaged) {
    const auto corner = [&](Index tile) {
      return offset_of<Stencil::kRank, 0>(planes, !kBackward,
                                          Stencil::target(place(tile), 0, 0, 0));
    };
    T* stage = static_cast<T*>(dynamic_shared_memory());
    const Index start = corner(first), aligned = start - start % Index(16 / sizeof(T));
    if (tile < last) Tile{planes, place(tile)}.run(source, stage, aligned, argmax);
    __syncthreads();
    if (target) unstage(stage, target, start, corner(last));
  } else if (tile < last) {
    Tile{planes, place(tile)}.run(source, target, 0, argmax);
  }
}

}  // namespace ck
