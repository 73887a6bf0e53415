// Pooling with a small compile-time window, and its gradient, as a gather without atomics.
//
// A thread computes one tile of results (see thread_tile.cuh). It reads each source row that the
// tile needs once, in aligned packs, and every loop unrolls. The caches serve the tiles' halos.
// `argmax` has y's layout. It is written forward, where `target` may be null, and read backward.
#include "pooling/thread_tile.cuh"

namespace ck {

template <class T, class Index, class S, int kPool, bool kBackward> struct PoolTile {
  using Real = Compute<T>;
  using D = typename S::Depth;
  using H = typename S::Height;
  using W = typename S::Width;
  // A value and, for kArgmax, the tap of its window's maximum.
  using Cell = ArgMax<Real, int>;
  static constexpr int kVector = S::kVector, kRow = W::kLast - W::kFirst + 1;
  static constexpr bool kTakesMax = !kBackward && (kPool == kMax || kPool == kArgmax);

  const PoolParams& params;
  const PoolCoord<Index> tile;
  Cell results[D::kTile][H::kTile][W::kTile][kVector];

  CK_DEVICE bool is_inside(bool is_output, const PoolCoord<Index>& cell) const {
    bool inside = true;
#pragma unroll
    for (int a = 3 - S::kRank; a < 3; ++a) {
      const Index size = is_output ? params.axes[a].outputs.value : params.axes[a].inputs.value;
      inside &= sizeof(Index) == 4 ? unsigned(cell.at[a]) < unsigned(size)
                                   : uint64(cell.at[a]) < uint64(size);
    }
    return inside;
  }

  CK_DEVICE Index offset(bool is_output, const PoolCoord<Index>& cell) const {
    return offset_of<S::kRank, S::kChannels>(params, is_output, cell);
  }

  static CK_DEVICE Real combine(Real a, Real b) { return kTakesMax ? max_or_nan(a, b) : a + b; }

  // Reads kCells cells, the first of which is `w`, and keeps those that the row needs.
  template <int kCells>
  CK_DEVICE void load_cells(const T* source, const uint8* argmax, int d, int h, int w,
                            Cell (&row)[kRow][kVector]) const {
    constexpr int kCount = kCells * kVector;
    constexpr bool kReadsArgmax = kBackward && kPool == kArgmax;
    // Relative to the row's start, so that in C order `w` becomes an immediate offset.
    const Index corner = offset(kBackward, S::source(tile, d, h, 0));
    const Index along = S::kChannels ? w * Index(params.channels) : w;
    const T* address = opaque(source + corner) + along;
    const uint8* tap_address = kReadsArgmax ? opaque(argmax + corner) + along : nullptr;
    auto values = RawPack<T, kCount>::filled(kTakesMax ? minus_infinity<T>() : T{});
    auto taps = RawPack<uint8, kCount>::filled(0);
    const bool is_in_bounds = is_inside(kBackward, S::source(tile, d, h, w));
    if (is_in_bounds) values.load(address);
    if (is_in_bounds && kReadsArgmax) taps.load(tap_address);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int at = w + i / kVector;
      if (at < W::kFirst || at > W::kLast) continue;
      Real value = widen(values[i]);
      if (kBackward && kPool == kMean) {
        value = mean_of<T>(value, S::counted(params, S::source(tile, d, h, at)));
      }
      row[at - W::kFirst][i % kVector] = {value, taps[i]};
    }
  }

  CK_DEVICE void load_row(const T* source, const uint8* argmax, int d, int h,
                          Cell (&row)[kRow][kVector]) const {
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
  static CK_DEVICE void accumulate_row(const Cell (&row)[kRow][kVector], int first_tap,
                                       Cell (&line)[W::kTile][kVector]) {
#pragma unroll
    for (int i = 0; i < W::kTile * kVector; ++i) {
      Cell& result = line[i / kVector][i % kVector];
      const bool is_first_row = !kBackward && first_tap == 0;
      // The row is reduced on its own, so that the compiler shares that work between output rows.
      Real partial = 0;
      bool has_partial = false;
#pragma unroll
      for (int w = W::kFirst; w <= W::kLast; ++w) {
        const int tap = W::tap(i / kVector, w);
        const Cell cell = row[w - W::kFirst][i % kVector];
        if (tap < 0) continue;
        if (kPool != kArgmax || (is_first_row && tap == 0)) {
          partial = has_partial ? combine(partial, cell.value) : cell.value;
          has_partial = true;
          if (is_first_row) result.value = partial;
        } else if (!kBackward) {
          result.update(cell.value, first_tap + tap);
        } else if (cell.tap == first_tap + tap) {
          result.value += cell.value;
        }
      }
      if (has_partial && !is_first_row) result.value = combine(result.value, partial);
    }
  }

  CK_DEVICE void store_row(T* target, Index start, uint8* argmax, int d, int h) const {
    constexpr int kCount = S::kTargetPack * kVector;
#pragma unroll
    for (int w = 0; w < W::kTile; w += S::kTargetPack) {
      Pack<T, kCount> values;
      Pack<uint8, kCount> taps;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        Cell result = results[d][h][w + i / kVector][i % kVector];
        if (kPool == kEvenMean) {
          const bool is_exact = (S::kWindow & (S::kWindow - 1)) == 0;
          result.value =
              is_exact ? result.value / S::kWindow : mean_of<T>(result.value, S::kWindow);
        }
        if (kPool == kMean && !kBackward) {
          const PoolCoord<Index> output = S::target(tile, d, h, w + i / kVector);
          result.value = mean_of<T>(result.value, S::counted(params, output));
        }
        values.values[i] = narrow<T>(result.value);
        taps.values[i] = result.tap;
      }
      const PoolCoord<Index> cell = S::target(tile, d, h, w);
      const bool is_in_bounds = is_inside(!kBackward, cell),
                 saves_argmax = kTakesMax && kPool == kArgmax;
      const Index at = offset(!kBackward, cell);
      if (is_in_bounds && (!saves_argmax || target)) store_vector(target + (at - start), values);
      if (is_in_bounds && saves_argmax) store_vector(argmax + at, taps);
    }
  }

  // `target` begins at the offset `start` of the whole array.
  CK_DEVICE void run(const T* source, T* target, Index start, uint8* argmax) {
    // Padding must never be the argmax, so each result starts at its first tap inside the input.
    for_each_row([&](int d, int h) {
#pragma unroll
      for (int i = 0; i < W::kTile * kVector; ++i) {
        const int tap = S::first_tap(S::target(tile, d, h, i / kVector));
        results[d][h][i / kVector][i % kVector] = {0, tap};
      }
    });
#pragma unroll
    for (int source_d = D::kFirst; source_d <= D::kLast; ++source_d) {
#pragma unroll
      for (int source_h = H::kFirst; source_h <= H::kLast; ++source_h) {
        Cell row[kRow][kVector];
        load_row(source, argmax, source_d, source_h, row);
        for_each_row([&](int d, int h) {
          const int tap_d = D::tap(d, source_d), tap_h = H::tap(h, source_h);
          if (tap_d >= 0 && tap_h >= 0) accumulate_row(row, S::tap(tap_d, tap_h, 0), results[d][h]);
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

// Copies [start, stop) of an array from `shared`, which begins at the pack that holds `start`.
template <class T, class Index>
CK_DEVICE void copy_from_shared(const T* shared, T* array, Index start, Index stop) {
  constexpr int kWidth = 16 / sizeof(T);
  const int head = start % kWidth, end = stop - start + head, tail = end - end % kWidth;
  array += start - head;
  for (int i = (threadIdx.x + (head > 0)) * kWidth; i < tail; i += blockDim.x * kWidth) {
    store_vector(array + i, load_vector<Pack<T, kWidth>>(shared + i));
  }
  const int i = threadIdx.x;
  if (head > 0 && i >= head && i < min(end, kWidth)) array[i] = shared[i];
  if (tail + i >= head && tail + i < end) array[tail + i] = shared[tail + i];
}

// Where threads would write partial sectors, kViaShared coalesces a block's stores through shared
// memory. That requires an aligned target, of which a block's tiles cover one contiguous range.
template <class T, class Index, class Shape, int kPool, bool kBackward, bool kViaShared>
CK_KERNEL pool_unrolled(const T* source, T* target, uint8* argmax, const PoolParams& params) {
  using Tile = PoolTile<T, Index, Shape, kPool, kBackward>;
  const auto coord = [&](Index tile) {
    return coord_of<Shape::kRank, Shape::kChannels>(params, tile);
  };
  const Index first = blockIdx.x * Index(params.block_tiles), tile = first + threadIdx.x;
  const Index last = min(first + Index(params.block_tiles), Index(params.tiles));
  if constexpr (kViaShared) {
    const auto corner = [&](Index tile) {
      return offset_of<Shape::kRank, 0>(params, !kBackward, Shape::target(coord(tile), 0, 0, 0));
    };
    T* shared = static_cast<T*>(dynamic_shared_memory());
    const Index start = corner(first), aligned = start - start % Index(16 / sizeof(T));
    if (tile < last) Tile{params, coord(tile)}.run(source, shared, aligned, argmax);
    __syncthreads();
    if (target) copy_from_shared(shared, target, start, corner(last));
  } else if (tile < last) {
    Tile{params, coord(tile)}.run(source, target, 0, argmax);
  }
}

}  // namespace ck
