// Builds a rank table from page-view ids and ranks, through a hash table with linear probing.
// The instance that inserts an id is its page view's leader. Which one that is varies from run to
// run, but the result does not. Strides count elements.
//
// `hash_table` has 2^hash_bits entries, more than there are instances. `members` has R entries for
// each possible leader. Both must start as -1.
#include "rank/table.cuh"

namespace ck {

// One thread per instance. It finds its leader, and enters itself among the leader's members under
// its rank. Of equal ranks, the last row wins.
template <class Id, class Rank>
CK_KERNEL rank_join_page_views(const Id* ids, const Rank* ranks, int* hash_table, int* members,
                               int* leaders, int64 id_stride, int64 rank_stride, int rows,
                               int max_rank, int hash_bits, VirtualBlock vblock) {
  const int row = global_thread(vblock);
  if (row >= rows) return;
  const Rank rank = ranks[row * rank_stride];
  int leader = -1;
  if (1 <= rank && rank <= max_rank) {
    const Id id = ids[row * id_stride];
    // Two rounds of Fibonacci hashing, so that regular ids make no long probe sequences.
    constexpr uint64 kGolden = 0x9e3779b97f4a7c15;
    const uint64 mixed = uint64(id) * kGolden;
    for (uint64 probe = (mixed ^ mixed >> 32) * kGolden >> (64 - hash_bits);; ++probe) {
      int* entry = hash_table + probe % (1ull << hash_bits);
      leader = *entry >= 0 ? *entry : atomicCAS(entry, -1, row);
      if (leader < 0) leader = row;
      if (ids[leader * id_stride] == id) break;
    }
    atomicMax(members + leader * max_rank + (rank - 1), row);
  }
  leaders[row] = leader;
}

// One thread per entry of the rank table, which is dense.
template <class Rank>
CK_KERNEL rank_write_table(const Rank* ranks, const int* members, const int* leaders, int* entries,
                           int64 rank_stride, int rows, Divisor cols, VirtualBlock vblock) {
  const auto [row, col] = divide(global_thread(vblock), cols);
  if (row >= rows) return;
  const int leader = leaders[row], max_rank = cols.value / 2, k = (col - 1) / 2;
  int value = -1;
  if (leader >= 0 && col == 0) {
    value = ranks[row * rank_stride];
  } else if (leader >= 0) {
    const int peer = members[leader * max_rank + k];
    value = peer >= 0 && col % 2 ? k + 1 : peer;
  }
  entries[global_thread(vblock)] = value;
}

}  // namespace ck
