// Where each block of weights begins in a list of slots that is sorted by block, and its length.
// One thread for each. A sort of one pass knows these already.
#include "rank/table.cuh"

namespace ck {

template <class Cell>
CK_KERNEL rank_find_starts(const Cell* cells, const int* by_block, int* starts, TableForm form,
                           VirtualBlock vblock) {
  const Table<Cell> table{cells, form};
  const SlotList list{by_block};
  const int block = global_thread(vblock);
  if (block > table.ranks() * table.ranks()) return;
  int low = 0;
  for (int high = list.size(); low < high;) {
    const int middle = low + (high - low) / 2;
    if (table.pair(list[middle]).block < block) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  starts[block] = low;
}

}  // namespace ck
