// Finds the first index that is out of range. Each warp writes the position of the first that it
// saw, or else `count`.
#include "common/reduce/warp.cuh"
#include "common/virtual_block.cuh"
#include "indexing/indices.cuh"

namespace ck {

template <class Entry>
CK_KERNEL find_bad_index(const Entry* indices, int64* positions, int64 count, int64 rows,
                         VirtualBlock vblock) {
  int64 first = count;
  for (int64 i = global_thread(vblock); i < count; i += grid_threads(vblock)) {
    if (row_named(indices[i], rows) < 0) first = min(first, i);
  }
  first = reduce_lanes<32>(first, [](int64 a, int64 b) { return min(a, b); });
  if (threadIdx.x % 32 == 0) positions[global_thread(vblock) / 32] = first;
}

}  // namespace ck
