// A rank table from page-view ids and ranks, through a hash table of the ids.
// Which instance leads a page view varies from run to run, but the table does not.
// `leaders` has a power of two of cells, more than there are instances. It and `lasts`, which has
// R cells for each instance, start as -1. Strides count elements.
#include "rank/table.cuh"

namespace ck {

// One thread for each instance. It notes its page view's leader, and bids for its rank there.
template <class Id, class Rank>
CK_KERNEL rank_join_page_views(const Id* ids, const Rank* ranks, int* leaders, int* lasts,
                               int* own_leaders, int64 id_stride, int64 rank_stride, int rows,
                               int max_rank, int hash_bits, VirtualBlock vblock) {
  const int row = global_thread(vblock);
  if (row >= rows) return;
  const Rank rank = ranks[row * rank_stride];
  int leader = -1;
  if (1 <= rank && rank <= max_rank) {
    const Id id = ids[row * id_stride];
    // Two rounds, so that no regular pattern in the ids makes long chains.
    constexpr uint64 kGolden = 0x9e3779b97f4a7c15;
    const uint64 mixed = uint64(id) * kGolden;
    for (uint64 cell = (mixed ^ mixed >> 32) * kGolden >> (64 - hash_bits);; ++cell) {
      int* place = leaders + cell % (1ull << hash_bits);
      leader = *place >= 0 ? *place : atomicCAS(place, -1, row);
      if (leader < 0) leader = row;
      if (ids[leader * id_stride] == id) break;
    }
    atomicMax(lasts + leader * max_rank + (rank - 1), row);
  }
  own_leaders[row] = leader;
}

// One thread for each cell of the table, which is dense.
template <class Rank>
CK_KERNEL rank_write_table(const Rank* ranks, const int* lasts, const int* own_leaders, int* cells,
                           int64 rank_stride, int rows, Divisor cols, VirtualBlock vblock) {
  const auto [row, col] = divide(global_thread(vblock), cols);
  if (row >= rows) return;
  const int leader = own_leaders[row], max_rank = cols.value / 2, k = (col - 1) / 2;
  int value = -1;
  if (leader >= 0 && col == 0) {
    value = ranks[row * rank_stride];
  } else if (leader >= 0) {
    const int peer = lasts[leader * max_rank + k];
    value = peer >= 0 && col % 2 ? k + 1 : peer;
  }
  cells[global_thread(vblock)] = value;
}

}  // namespace ck
