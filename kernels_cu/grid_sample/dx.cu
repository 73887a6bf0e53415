// The gradient of grid_sample's images, as a gather without atomics, so that its bits repeat.
//
// The points are sorted by their first corner. Those that touch a cell are then a few runs of that
// list. Keys number the corners in row-major order, with one more before each axis for cell -1.
#include "common/loops.cuh"
#include "common/reduce/warp.cuh"
#include "common/sort/keys.cuh"
#include "grid_sample/points.cuh"

namespace ck {

template <int kRank>
CK_DEVICE int key_of(const SampleParams& params, int image, const int (&cells)[kRank]) {
#pragma unroll
  for (int a = kRank - 1; a >= 0; --a) {
    image = image * int(params.sizes[a].value + 1) + cells[a] + 1;
  }
  return image;
}

// One thread for each point. The sort drops a key of -1.
template <class Grid, int kRank, bool kLinear>
CK_KERNEL grid_sample_keys(const Grid* grid, int* keys, Compute<Grid>* fractions,
                           const SampleParams& params, VirtualBlock vblock) {
  const int64 index = global_thread(vblock);
  if (index >= params.count) return;
  const SamplePoint<Compute<Grid>, kRank, kLinear> point(grid + index * kRank, params);
  const int image = divide(int(index), params.points).quotient;
  keys[index] = point.misses ? -1 : key_of(params, image, point.cells);
#pragma unroll
  for (int a = 0; kLinear && a < kRank; ++a) fractions[index * kRank + a] = point.fractions[a];
}

// The points that touch one cell. Each run holds two neighbouring keys along the width.
template <int kRank, bool kLinear> class CellPoints {
 public:
  static constexpr int kRuns = kLinear ? 1 << (kRank - 1) : 1;
  int count = 0;

  struct Entry {
    int place;   // In the sorted list.
    int corner;  // Which of its point's corners the cell is.
  };

  CK_DEVICE CellPoints(const SampleParams& params, const int* offsets, int image, int cell) {
    int at[kRank];
#pragma unroll
    for (int a = 0; a < kRank; ++a) at[a] = take_digit(cell, params.sizes[a]);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      int first_corner[kRank];
#pragma unroll
      for (int a = 0; a < kRank; ++a) first_corner[a] = at[a] - (2 * run >> a & 1);
      const int* own = offsets + key_of(params, image, first_corner);
      middles_[run] = own[0];
      shifts_[run] = own[-kLinear] - count;
      ends_[run] = count = own[1] - shifts_[run];
    }
  }

  CK_DEVICE Entry operator[](int n) const {
    Entry entry{};
#pragma unroll
    for (int run = kRuns - 1; run >= 0; --run) {
      const int place = n + shifts_[run];
      if (run == kRuns - 1 || n < ends_[run]) entry = {place, 2 * run + (place < middles_[run])};
    }
    return entry;
  }

 private:
  int shifts_[kRuns], middles_[kRuns], ends_[kRuns];
};

// A lane takes a cell and a vector of channels, if it is among the first `items_per_warp`. Cells
// with many points are left for the whole warp to take in turn.
template <class T, class Index, int kRank, bool kLinear, int kVector, bool kChannelsLast>
CK_KERNEL grid_sample_dx(const T* dy, const int* sorted, const int* offsets,
                         const Compute<T>* fractions, T* dx, const SampleParams& params,
                         int items_per_warp, VirtualBlock vblock) {
  using Real = Compute<T>;
  using Item = WorkItem<kChannelsLast, Index>;
  using Points = CellPoints<kRank, kLinear>;
  using Channels = ImageChannels<T, Index, kVector, kChannelsLast>;
  constexpr int kManyPoints = 64;
  struct Term {
    Real weight;
    Pack<T, kVector> values;
  };
  const auto term_of = [&](const Item& item, typename Points::Entry entry) {
    const int point = ItemList{sorted}[entry.place];
    const Channels channels(params, params.points.value, item.image, item.vector);
    Term term{1, channels.load(dy, point - item.image * Index(params.points.value))};
#pragma unroll
    for (int a = 0; kLinear && a < kRank; ++a) {
      const Real fraction = fractions[Index(point) * kRank + a];
      term.weight *= entry.corner >> a & 1 ? fraction : 1 - fraction;
    }
    return term;
  };
  const auto store = [&](const Item& item, const Real(&sums)[kVector]) {
    Channels(params, params.cells.value, item.image, item.vector).store(dx, item.pixel, sums);
  };

  const int lane = threadIdx.x % 32;
  const int64 first = global_thread(vblock) / 32 * items_per_warp;
  bool is_left = false;
  if (lane < items_per_warp && first + lane < params.count) {
    const Item item(params, params.cells, first + lane);
    const Points points(params, offsets, item.image, item.pixel);
    is_left = points.count > kManyPoints;
    Real sums[kVector] = {};
    unrolled_for<kVector <= 4 ? 4 : 2>(
        0, is_left ? 0 : points.count, 1, [&](int n) { return term_of(item, points[n]); },
        [&](int, const Term& term) {
#pragma unroll
          for (int i = 0; i < kVector; ++i) {
            sums[i] = fma(term.weight, widen(term.values.values[i]), sums[i]);
          }
        });
    if (!is_left) store(item, sums);
  }

  for (unsigned lanes = __ballot_sync(~0u, is_left); lanes; lanes &= lanes - 1) {
    const Item item(params, params.cells, first + __ffs(lanes) - 1);
    const Points points(params, offsets, item.image, item.pixel);
    KahanSum<Real> parts[kVector];
    unrolled_for<2>(
        lane, points.count, 32, [&](int n) { return term_of(item, points[n]); },
        [&](int, const Term& term) {
#pragma unroll
          for (int i = 0; i < kVector; ++i) parts[i].add(term.weight, widen(term.values.values[i]));
        });
    Real sums[kVector];
#pragma unroll
    for (int i = 0; i < kVector; ++i) sums[i] = reduce_lanes<32>(parts[i].total, Plus{});
    if (lane == 0) store(item, sums);
  }
}

}  // namespace ck
