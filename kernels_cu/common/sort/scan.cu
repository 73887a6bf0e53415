// For a large sort: turns the partitions' histograms into their exclusive prefix sums, in place,
// and writes the totals after them. One warp for each bin.
#include "common/loops.cuh"
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"

namespace ck {

CK_KERNEL radix_scan(int* histograms, int partitions, int bins, VirtualBlock vblock) {
  int* const counts = histograms + global_thread(vblock) / 32;
  const int share = ceil_div(partitions, 32), first = threadIdx.x % 32 * share;
  const int stop = min(first + share, partitions);
  const auto load = [&](int partition) { return counts[partition * bins]; };
  int sum = 0;
  unrolled_for<16>(first, stop, 1, load, [&](int, int count) { sum += count; });
  const LaneSums lanes = scan_lanes(sum);
  sum = lanes.below;
  unrolled_for<16>(first, stop, 1, load, [&](int partition, int count) {
    counts[partition * bins] = sum;
    sum += count;
  });
  if (threadIdx.x % 32 == 0) counts[partitions * bins] = lanes.total;
}

}  // namespace ck
