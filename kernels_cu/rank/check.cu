// Finds the first row of a table with a rank above R or a peer row outside the table.
// One thread per slot. Each block writes the first that it saw, or else the number of rows.
#include "rank/table.cuh"

namespace ck {

template <class Entry>
CK_KERNEL rank_find_bad_row(const Entry* entries, int* bad_rows, TableLayout layout,
                            VirtualBlock vblock) {
  const Table<Entry> table{entries, layout};
  int* block_min = static_cast<int*>(dynamic_shared_memory());
  if (threadIdx.x == 0) *block_min = table.rows();
  __syncthreads();
  int thread_min = table.rows();
  for (int slot = global_thread(vblock); slot < table.slots(); slot += grid_threads(vblock)) {
    const auto [row, k] = divide(slot, layout.ranks);
    const Entry rank = table.at(row, 2 * k + 1), peer = table.at(row, 2 * k + 2);
    if ((max(table.at(row, 0), rank) > table.ranks()) | (rank > 0 && !table.is_row(peer))) {
      thread_min = min(thread_min, row);
    }
  }
  if (thread_min < table.rows()) atomicMin(block_min, thread_min);
  __syncthreads();
  if (threadIdx.x == 0) bad_rows[vblock.index] = *block_min;
}

}  // namespace ck
