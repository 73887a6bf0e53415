// dx for a table that is not mirrored: sort the slots by peer, multiply them in batches, and add up
// the carries between batches. Rows that nobody lists are not written.
// Only the device knows whether this is needed, so it is a single launch that ends at once if not.
//
// `lists` has room for two lists of slots, and `products` for one batch of each thread block.
#include "rank/batch.cuh"
#include "rank/mirrors.cuh"
#include "rank/sort.cu"
#include "rank/sums.cu"

namespace ck {

struct SortPlan {
  int passes;
  int bits;
  int parts;
};

template <class T, class Cell, class Tiling>
CK_KERNEL rank_scatter_rows(const T* dy, const T* param, T* dx, const Cell* cells, const int* flags,
                            int* counters, int* counts, int* lists, Compute<T>* products,
                            Compute<T>* carries, int* keys, TableForm form, RowLengths lengths,
                            SortPlan sort, Divisor packs, int batch_size, int flag_count,
                            Role role) {
  if (is_mirrored(flags, flag_count)) return;
  const Table<Cell> table{cells, form};
  Phases phases(counters);

  const int* list = nullptr;
  for (int pass = 0; pass < sort.passes; ++pass) {
    constexpr int kKey = int(Key::kPeer);
    const Digit digit{pass * sort.bits, 1 << sort.bits};
    int* sorted = lists + pass % 2 * (1 + table.slots());
    phases.run(sort.parts, [&](Role part) {
      rank_count_digits<Cell, kKey>(cells, list, counts, form, digit, part);
    });
    phases.run(sort.parts, [&](Role part) {
      rank_move_slots<Cell, kKey>(cells, list, counts, sorted, nullptr, form, digit, 0, part);
    });
    list = sorted;
  }

  const int col_tiles = ceil_div(lengths.cols, Tiling::kCols);
  products += int64(role.block) * batch_size * Tiling::kCols;
  phases.run(ceil_div(table.slots(), batch_size) * col_tiles, [&](Role task) {
    const int span = task.block / col_tiles, col = task.block % col_tiles * Tiling::kCols;
    const int first = span * batch_size, count = min(batch_size, SlotList{list}.size() - first);
    if (count <= 0) return;
    PairBatch<Tiling> batch(table, SlotList{list}.from(first), count, batch_size, products);
    batch.multiply({dy, param, lengths}, col);
    batch.add_up(dx, carries, keys, span, col, lengths.cols);
  });

  phases.run(role.blocks, [&](Role part) {
    rank_sum_carries<T, 16 / sizeof(Compute<T>)>(carries, keys, dx, list, packs, batch_size, part);
  });
}

}  // namespace ck
