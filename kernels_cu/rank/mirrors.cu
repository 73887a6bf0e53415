// Each block goes through a part of the slots, and sets its flag if a pair there has no mirror.
#include "rank/mirrors.cuh"

namespace ck {

// The first slot of a row that has this peer rank, looking first where page views put it.
template <class Cell> CK_DEVICE int find_rank(const Table<Cell>& table, int row, int rank) {
#pragma unroll 1
  for (int tried = 0, k = rank; tried < table.ranks(); ++tried) {
    const Pair pair = table.pair(row, k);
    if (pair.is_present && pair.peer_rank == rank) return k;
    if (++k == table.ranks()) k = 0;
  }
  return -1;
}

CK_DEVICE bool are_mirrors(const Pair& a, const Pair& b) {
  return b.is_present && a.own_rank == b.peer_rank && b.own_rank == a.peer_rank && b.peer == a.row;
}

template <class Cell> CK_DEVICE bool search_for_mirror(const Table<Cell>& table, int slot) {
  const Pair pair = table.pair(slot);
  if (slot != pair.row * table.ranks() + find_rank(table, pair.row, pair.peer_rank)) return false;
  const int k = find_rank(table, pair.peer, pair.own_rank);
  return k >= 0 && are_mirrors(pair, table.pair(pair.peer, k));
}

template <class Cell>
CK_KERNEL rank_find_unmirrored(const Cell* cells, int* flags, TableForm form, VirtualBlock vblock) {
  const Table<Cell> table{cells, form};
  const int each = ceil_div(table.slots(), vblock.count), first = vblock.index * each;
  // Those of a page view are settled without a branch, and so with their loads overlapped.
  const auto is_plainly_fine = [&](int i) {
    const Pair pair = table.pair(first + i);
    const Pair other = table.pair(pair.is_present ? pair.peer : pair.row, max(pair.own_rank, 0));
    const bool is_in_place = first + i == pair.row * table.ranks() + pair.peer_rank;
    return !pair.is_present | (is_in_place & are_mirrors(pair, other));
  };
  const int count = min(each, table.slots() - first);
  bool is_fine = true;
  block_strided_for(count, is_plainly_fine, [&](int, bool is_plain) { is_fine &= is_plain; });
  if (!is_fine) {
    is_fine = true;
    for (int i = threadIdx.x; i < count && is_fine; i += blockDim.x) {
      is_fine = !table.pair(first + i).is_present || search_for_mirror(table, first + i);
    }
  }
  if (threadIdx.x == 0) flags[vblock.index] = 0;
  __syncthreads();
  if (!is_fine) flags[vblock.index] = 1;
}

}  // namespace ck
