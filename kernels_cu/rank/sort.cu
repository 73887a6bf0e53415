// One pass of a stable radix sort of a table's present slots, by one digit of a key.
// Each block has one part of the list. It counts its digits in the first kernel, and moves its
// slots in the second. `source` is the last pass's list, or null for all the slots in order.
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"
#include "rank/table.cuh"

namespace ck {

// `bins` is a power of two, from 4 to 256.
struct Digit {
  int shift;
  int bins;
};

// An absent slot is in bin -1.
struct Binned {
  int slot;
  int bin;
};

template <class Cell, int kKey> struct SortPart {
  Table<Cell> table;
  const int* source;
  Digit digit;
  int first;
  int count;

  CK_DEVICE SortPart(const Table<Cell>& table, const int* source, Digit digit, VirtualBlock vblock)
      : table(table), source(source), digit(digit) {
    const int total = source ? SlotList{source}.size() : table.slots();
    const int each = ceil_div(total, vblock.count);
    first = vblock.index * each;
    count = min(each, total - first);
  }

  CK_DEVICE Binned operator()(int i) const {
    const int slot = source ? SlotList{source}[first + i] : first + i;
    const Pair pair = table.pair(slot);
    return {slot, pair.is_present ? key_of<kKey>(pair) >> digit.shift & (digit.bins - 1) : -1};
  }
};

template <class Cell, int kKey>
CK_KERNEL rank_count_digits(const Cell* cells, const int* source, int* counts, TableForm form,
                            Digit digit, VirtualBlock vblock) {
  const SortPart<Cell, kKey> part({cells, form}, source, digit, vblock);
  int* bins = static_cast<int*>(dynamic_shared_memory());
#pragma unroll 1
  for (int b = threadIdx.x; b < digit.bins; b += blockDim.x) bins[b] = 0;
  __syncthreads();
  walk_together(part.count, part, [&](int, Binned item) {
    if (item.bin >= 0) atomicAdd(&bins[item.bin], 1);
  });
  __syncthreads();
#pragma unroll 1
  for (int b = threadIdx.x; b < digit.bins; b += blockDim.x) {
    counts[vblock.index * digit.bins + b] = bins[b];
  }
}

// Sets `next` to where this block's slots of each bin go, and `starts` to where everyone's begin.
// `starts` has one more cell for the end.
CK_DEVICE void find_places(const int* counts, int bins, VirtualBlock vblock, int* starts, int* next) {
#pragma unroll 1
  for (int b = threadIdx.x; b < bins; b += blockDim.x) starts[b] = next[b] = 0;
  __syncthreads();
  // A thread meets the same four bins in every part that it reads.
  using Four = Pack<int, 4>;
  Four all{}, earlier{};
  walk_together<8>(
      vblock.count * bins / 4, [&](int i) { return load_vector<Four>(counts + 4 * i); },
      [&](int i, const Four& four) {
        for (int n = 0; n < 4; ++n) {
          all.values[n] += four.values[n];
          earlier.values[n] += 4 * i < vblock.index * bins ? four.values[n] : 0;
        }
      });
  for (int n = 0; n < 4; ++n) {
    const int b = (4 * threadIdx.x + n) & (bins - 1);
    if (all.values[n]) atomicAdd(&starts[b], all.values[n]);
    if (earlier.values[n]) atomicAdd(&next[b], earlier.values[n]);
  }
  __syncthreads();
  if (threadIdx.x < 32) {
    int total = 0;
#pragma unroll 1
    for (int b = threadIdx.x; b < max(bins, 32); b += 32) {
      const LaneSums sums = scan_lanes(b < bins ? starts[b] : 0);
      if (b < bins) next[b] += starts[b] = total + sums.below;
      total += sums.total;
    }
    if (threadIdx.x == 0) starts[bins] = total;
  }
  __syncthreads();
}

// `bin_starts` gets where each of the first `start_count` bins begins in `sorted`.
template <class Cell, int kKey>
CK_KERNEL rank_move_slots(const Cell* cells, const int* source, const int* counts, int* sorted,
                          int* bin_starts, TableForm form, Digit digit, int start_count,
                          VirtualBlock vblock) {
  constexpr int kItems = 4;
  const SortPart<Cell, kKey> part({cells, form}, source, digit, vblock);
  const int bins = digit.bins, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int* next = static_cast<int*>(dynamic_shared_memory());
  int* starts = next + bins;
  // Each warp's slots in each bin: first how many, and then where they go.
  int* warp_bins = starts + bins + 1;
  int* own_bins = warp_bins + warp * bins;

  find_places(counts, bins, vblock, starts, next);
  if (global_thread(vblock) == 0) sorted[0] = starts[bins];
  for (int b = global_thread(vblock); b < start_count; b += grid_threads(vblock)) bin_starts[b] = starts[b];

  for (int done = 0; done < part.count; done += kItems * blockDim.x) {
    Binned items[kItems];
    int places[kItems];
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      const int i = done + (warp * kItems + n) * 32 + lane;
      items[n] = part(min(i, part.count - 1));
      if (i >= part.count) items[n].bin = -1;
    }
#pragma unroll 1
    for (int b = lane; b < bins; b += 32) own_bins[b] = 0;
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      const int bin = items[n].bin;
      const unsigned same = __match_any_sync(~0u, bin);
      __syncwarp();
      places[n] = bin < 0 ? 0 : own_bins[bin] + __popc(same & ((1u << lane) - 1));
      __syncwarp();
      if (bin >= 0 && same >> lane == 1) own_bins[bin] = places[n] + 1;
    }
    __syncthreads();
#pragma unroll 1
    for (int b = threadIdx.x; b < bins; b += blockDim.x) {
      for (int w = 0; w < blockDim.x / 32; ++w) {
        const int count = warp_bins[w * bins + b];
        warp_bins[w * bins + b] = next[b];
        next[b] += count;
      }
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      if (items[n].bin >= 0) sorted[1 + own_bins[items[n].bin] + places[n]] = items[n].slot;
    }
    __syncwarp();
  }
}

}  // namespace ck
