// One pass of a stable LSD radix sort, as two kernels: a histogram of each block's partition of the
// items, and a scatter. Each block of the scatter scans the histograms for itself, which saves a
// launch, unless they are so many that scan.cu has done so. `source` is the previous pass's
// list, or null for all the items in order. Lists are KeyedLists with kKeyed, or else ItemLists.
#include "common/loops.cuh"
#include "common/pack.cuh"
#include "common/reduce/warp.cuh"
#include "common/sort/keys.cuh"
#include "common/virtual_block.cuh"

namespace ck {

struct RadixSortPlan {
  int passes;
  int digit_bits;
  int partitions;
};

// `bins` is a power of two, from 4 to 256.
struct RadixDigit {
  int shift;
  int bins;
  int is_scanned;
};

// A dropped item is in bin -1.
struct BinnedItem {
  KeyedItem entry;
  int bin;
};

// One block's contiguous share of the items.
template <class Keys, bool kKeyed> struct RadixPartition {
  Keys keys;
  const int* source;
  RadixDigit digit;
  int first;
  int count;

  CK_DEVICE RadixPartition(const Keys& keys, const int* source, RadixDigit digit,
                           VirtualBlock vblock)
      : keys(keys), source(source), digit(digit) {
    const int total = source ? ItemList{source}.size() : item_count(keys.layout);
    const int per_block = ceil_div(total, vblock.count);
    first = vblock.index * per_block;
    count = min(per_block, total - first);
  }

  CK_DEVICE BinnedItem operator()(int i) const {
    if (kKeyed && source) {
      const KeyedItem entry = KeyedList{source}[first + i];
      return {entry, bin_of(entry.key)};
    }
    const int item = source ? ItemList{source}[first + i] : first + i;
    const OptionalKey key = keys(item);
    return {{item, key.value}, key.is_valid ? bin_of(key.value) : -1};
  }

  CK_DEVICE int bin_of(int key) const { return key >> digit.shift & (digit.bins - 1); }
};

template <class Element, class Keys, bool kKeyed>
CK_KERNEL radix_histogram(const Element* data, const int* source, int* histograms, KeyLayout layout,
                          RadixDigit digit, VirtualBlock vblock) {
  const RadixPartition<Keys, kKeyed> partition({data, layout}, source, digit, vblock);
  int* histogram = static_cast<int*>(dynamic_shared_memory());
#pragma unroll 1
  for (int b = threadIdx.x; b < digit.bins; b += blockDim.x) histogram[b] = 0;
  __syncthreads();
  block_strided_for(partition.count, partition, [&](int, BinnedItem item) {
    if (item.bin >= 0) atomicAdd(&histogram[item.bin], 1);
  });
  __syncthreads();
#pragma unroll 1
  for (int b = threadIdx.x; b < digit.bins; b += blockDim.x) {
    histograms[vblock.index * digit.bins + b] = histogram[b];
  }
}

// Each bin's items in all the blocks, and in those before this one.
CK_DEVICE void add_histograms(const int* histograms, int bins, VirtualBlock vblock,
                              int* bin_offsets, int* block_offsets) {
#pragma unroll 1
  for (int b = threadIdx.x; b < bins; b += blockDim.x) bin_offsets[b] = block_offsets[b] = 0;
  __syncthreads();
  // `bins` divides 4 * blockDim.x, so a thread reads the same four bins of every histogram.
  using Counts = Pack<int, 4>;
  Counts all{}, earlier{};
  block_strided_for<8>(
      vblock.count * bins / 4, [&](int i) { return load_vector<Counts>(histograms + 4 * i); },
      [&](int i, const Counts& counts) {
        for (int n = 0; n < 4; ++n) {
          all.values[n] += counts.values[n];
          earlier.values[n] += 4 * i < vblock.index * bins ? counts.values[n] : 0;
        }
      });
  for (int n = 0; n < 4; ++n) {
    const int b = (4 * threadIdx.x + n) & (bins - 1);
    if (all.values[n]) atomicAdd(&bin_offsets[b], all.values[n]);
    if (earlier.values[n]) atomicAdd(&block_offsets[b], earlier.values[n]);
  }
}

// An exclusive scan of `count(bin)`, which calls `use(bin, sum)`. It ends with a barrier.
template <class Count, class Use>
CK_DEVICE void scan_bins(int bins, int* total, Count count, Use use) {
  if (threadIdx.x < 32) {
    int sum = 0;
#pragma unroll 1
    for (int b = threadIdx.x; b < max(bins, 32); b += 32) {
      const LaneSums sums = scan_lanes(b < bins ? count(b) : 0);
      if (b < bins) use(b, sum + sums.below);
      sum += sums.total;
    }
    if (threadIdx.x == 0) *total = sum;
  }
  __syncthreads();
}

// An exclusive scan in (bin, block) order. `bin_offsets` gets where each bin starts, and then the
// total. `block_offsets` gets where this block's items of each bin start.
CK_DEVICE void scan_histograms(const int* histograms, RadixDigit digit, VirtualBlock vblock,
                               int* bin_offsets, int* block_offsets) {
  const int bins = digit.bins;
  if (digit.is_scanned) {
#pragma unroll 1
    for (int b = threadIdx.x; b < bins; b += blockDim.x) {
      bin_offsets[b] = histograms[vblock.count * bins + b];
      block_offsets[b] = histograms[vblock.index * bins + b];
    }
  } else {
    add_histograms(histograms, bins, vblock, bin_offsets, block_offsets);
  }
  __syncthreads();
  scan_bins(
      bins, bin_offsets + bins, [&](int b) { return bin_offsets[b]; },
      [&](int b, int start) { block_offsets[b] += bin_offsets[b] = start; });
}

template <bool kKeyed> CK_DEVICE void store_entry(int* list, int64 place, KeyedItem entry) {
  if constexpr (kKeyed) {
    store_vector(list + 2 + 2 * place, entry);
  } else {
    list[1 + place] = entry.item;
  }
}

// The lanes of the warp that have this one's bin. A ballot for each bit is quicker than match.any,
// whose time grows with the number of different values.
CK_DEVICE unsigned lanes_in_bin(int bin, int bins) {
  unsigned same = __ballot_sync(~0u, bin >= 0);
  for (int bit = 1; bit < bins; bit *= 2) {
    const unsigned set = __ballot_sync(~0u, bin & bit);
    same &= bin & bit ? set : ~set;
  }
  return same;
}

// Writes the list `sorted`, and the first `offset_count` bin offsets to `offsets`. With kStaged, a
// large tile is first put in order in shared memory, so that the stores of each bin coalesce.
template <class Element, class Keys, bool kKeyed, bool kStaged>
CK_KERNEL radix_scatter(const Element* data, const int* source, const int* histograms, int* sorted,
                        int* offsets, KeyLayout layout, RadixDigit digit, int offset_count,
                        VirtualBlock vblock) {
  constexpr int kItems = kStaged ? 16 : 4;
  const RadixPartition<Keys, kKeyed> partition({data, layout}, source, digit, vblock);
  const int bins = digit.bins, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  KeyedItem* tile = static_cast<KeyedItem*>(dynamic_shared_memory());
  int* block_offsets = reinterpret_cast<int*>(tile + kStaged * kItems * blockDim.x);
  int* bin_offsets = block_offsets + bins;
  // A histogram for each warp, which a scan across the warps turns into offsets.
  int* warp_bins = bin_offsets + bins + 1;
  int* own_bins = warp_bins + warp * bins;

  scan_histograms(histograms, digit, vblock, bin_offsets, block_offsets);
  if (global_thread(vblock) == 0) sorted[0] = bin_offsets[bins];
  for (int b = global_thread(vblock); b < offset_count; b += grid_threads(vblock)) {
    offsets[b] = bin_offsets[b];
  }

  for (int done = 0; done < partition.count; done += kItems * blockDim.x) {
    // Warp-striped, so that ranking by item and then by lane is stable.
    BinnedItem items[kItems];
    int ranks[kItems];
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      const int i = done + (warp * kItems + n) * 32 + lane;
      items[n] = partition(min(i, partition.count - 1));
      if (i >= partition.count) items[n].bin = -1;
    }
#pragma unroll 1
    for (int b = lane; b < bins; b += 32) own_bins[b] = 0;
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      const int bin = items[n].bin;
      const unsigned same = lanes_in_bin(bin, bins);
      __syncwarp();
      ranks[n] = bin < 0 ? 0 : own_bins[bin] + __popc(same & ((1u << lane) - 1));
      __syncwarp();
      // The highest lane of each bin updates its count.
      if (bin >= 0 && same >> lane == 1) own_bins[bin] = ranks[n] + 1;
    }
    __syncthreads();
#pragma unroll 1
    for (int b = threadIdx.x; b < bins; b += blockDim.x) {
      for (int w = 0; w < blockDim.x / 32; ++w) {
        const int count = warp_bins[w * bins + b];
        warp_bins[w * bins + b] = block_offsets[b];
        block_offsets[b] += count;
      }
    }
    __syncthreads();
    if constexpr (kStaged) {
      // Reuses `bin_offsets`: each bin's place in the list less that in the tile, then the count.
      scan_bins(
          bins, bin_offsets + bins, [&](int b) { return block_offsets[b] - warp_bins[b]; },
          [&](int b, int start) { bin_offsets[b] = warp_bins[b] - start; });
    }
#pragma unroll
    for (int n = 0; n < kItems; ++n) {
      const auto [entry, bin] = items[n];
      if (bin < 0) continue;
      if (kStaged) tile[own_bins[bin] + ranks[n] - bin_offsets[bin]] = entry;
      if (!kStaged) store_entry<kKeyed>(sorted, own_bins[bin] + ranks[n], entry);
    }
    if constexpr (kStaged) {
      __syncthreads();
#pragma unroll 4
      for (int i = threadIdx.x; i < bin_offsets[bins]; i += blockDim.x) {
        store_entry<kKeyed>(sorted, i + bin_offsets[partition.bin_of(tile[i].key)], tile[i]);
      }
    }
    __syncwarp();
  }
}

}  // namespace ck
