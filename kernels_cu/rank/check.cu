// The first row of a table with a rank above R or a peer row outside the table.
// One thread per slot. Each block writes the first that it saw, or the number of rows.
#include "rank/table.cuh"

namespace ck {

template <class Cell>
CK_KERNEL rank_find_bad_row(const Cell* cells, int* firsts, TableForm form, VirtualBlock vblock) {
  const Table<Cell> table{cells, form};
  int* first = static_cast<int*>(dynamic_shared_memory());
  if (threadIdx.x == 0) *first = table.rows();
  __syncthreads();
  int own_first = table.rows();
  for (int slot = global_thread(vblock); slot < table.slots(); slot += grid_threads(vblock)) {
    const auto [row, k] = divide(slot, form.ranks);
    const Cell rank = table.cell(row, 2 * k + 1), peer = table.cell(row, 2 * k + 2);
    if ((max(table.cell(row, 0), rank) > table.ranks()) | (rank > 0 && !table.is_row(peer))) {
      own_first = min(own_first, row);
    }
  }
  if (own_first < table.rows()) atomicMin(first, own_first);
  __syncthreads();
  if (threadIdx.x == 0) firsts[vblock.index] = *first;
}

}  // namespace ck
