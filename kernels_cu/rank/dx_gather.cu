// dx of a symmetric table: the forward pass's GEMM with each weight block transposed.
// For any other table dx_scatter.cu does the work, and this clears its `sync_counters` and the rows
// that it does not write.
#include "common/sort/keys.cuh"
#include "rank/grouped_gemm.cuh"
#include "rank/symmetry.cuh"

namespace ck {

// The list must not be empty.
CK_DEVICE bool has_key(KeyedList sorted, int key) {
  const auto key_at = [&](int i) { return sorted[i].key; };
  return key_at(lower_bound(0, sorted.size() - 1, key, key_at)) == key;
}

// A warp looks up 32 rows, and clears a strip of those that no slot lists.
template <class T>
CK_DEVICE void clear_unlisted_rows(T* dx, KeyedList by_peer, int rows, int cols,
                                   VirtualBlock vblock) {
  constexpr int kPack = 16 / sizeof(T), kStripCols = 256 * kPack;
  const int lane = threadIdx.x % 32, groups = ceil_div(rows, 32);
  const int64 tasks = int64(groups) * ceil_div(cols, kStripCols);
#pragma unroll 1
  for (int64 task = global_thread(vblock) / 32; task < tasks; task += grid_threads(vblock) / 32) {
    const int first_row = task % groups * 32, first_col = task / groups * kStripCols;
    const int end_col = min(first_col + kStripCols, cols);
    const bool is_unlisted = first_row + lane < rows && !has_key(by_peer, first_row + lane);
    for (unsigned pending = __ballot_sync(~0u, is_unlisted); pending; pending &= pending - 1) {
      T* row = dx + int64(first_row + __ffs(pending) - 1) * cols;
#pragma unroll 1
      for (int col = first_col + lane * kPack; col < end_col; col += 32 * kPack) {
        store_vector(row + col, Words<16>{});
      }
    }
  }
}

template <class T, class Entry, class Config>
CK_KERNEL rank_dx_gather(const T* dy, const T* param, T* dx, const Entry* entries,
                         const int* row_order, const int* asymmetry_flags, const int* by_peer,
                         int* sync_counters, TableLayout layout, ShapeKN shape,
                         BandSchedule schedule, int flag_count, VirtualBlock vblock) {
  const Table<Entry> table{entries, layout};
  // Comes first so that its loads overlap those of the flags.
  const RowTile tile = scheduled_tile<Config>(schedule, row_order, vblock);
  if (is_symmetric(asymmetry_flags, flag_count)) {
    constexpr PeerLists kOneOccurrence{5, 1};
    const GatherMainloop<Config, true> mainloop{dy, param, shape};
    return grouped_gemm(mainloop, table, tile, kOneOccurrence, dx);
  }

  if (global_thread(vblock) < 2) sync_counters[threadIdx.x] = 0;
  clear_unlisted_rows(dx, KeyedList{by_peer}, table.rows(), shape.n, vblock);
}

}  // namespace ck
