// dx for a table that is not mirrored: sort the slots by peer, multiply them in batches, and add up
// the carries between batches. Rows that nobody lists are not written.
// Only the device knows whether this is needed, so it is a single launch that ends at once if not.
//
// `lists` has room for two lists of slots, and `products` for one batch of each thread block.
#include "common/grid_sync.cuh"
#include "common/sort/radix_sort.cu"
#include "rank/batch.cuh"
#include "rank/mirrors.cuh"
#include "rank/slot_keys.cuh"
#include "rank/sums.cu"

namespace ck {

template <class T, class Cell, class Config>
CK_KERNEL rank_scatter_rows(const T* dy, const T* param, T* dx, const Cell* cells, const int* flags,
                            int* counters, int* counts, int* lists, Compute<T>* products,
                            Compute<T>* carries, int* keys, TableForm form, RowLengths lengths,
                            RadixSortPlan sort, Divisor packs, int batch_size, int flag_count,
                            VirtualBlock vblock) {
  if (is_mirrored(flags, flag_count)) return;
  const Table<Cell> table{cells, form};
  GridSync grid(counters);

  const int* list = nullptr;
  for (int pass = 0; pass < sort.passes; ++pass) {
    using Keys = SlotKeys<Cell, int(Key::kPeer)>;
    const KeyLayout items = Keys::layout_of(table);
    const RadixDigit digit{pass * sort.digit_bits, 1 << sort.digit_bits};
    int* sorted = lists + pass % 2 * (1 + table.slots());
    grid.run(sort.partitions, [&](VirtualBlock part) {
      radix_histogram<Cell, Keys>(cells, list, counts, items, digit, part);
    });
    grid.run(sort.partitions, [&](VirtualBlock part) {
      radix_scatter<Cell, Keys>(cells, list, counts, sorted, nullptr, items, digit, 0, part);
    });
    list = sorted;
  }

  const int col_tiles = ceil_div(lengths.cols, Config::kN);
  products += int64(vblock.index) * batch_size * Config::kN;
  grid.run(ceil_div(table.slots(), batch_size) * col_tiles, [&](VirtualBlock task) {
    const int span = task.index / col_tiles, col = task.index % col_tiles * Config::kN;
    const int first = span * batch_size, count = min(batch_size, ItemList{list}.size() - first);
    if (count <= 0) return;
    PairBatch<Config> batch(table, ItemList{list}.from(first), count, batch_size, products);
    batch.multiply({dy, param, lengths}, col);
    batch.add_up(dx, carries, keys, span, col, lengths.cols);
  });

  grid.run(vblock.count, [&](VirtualBlock part) {
    rank_sum_carries<T, 16 / sizeof(Compute<T>)>(carries, keys, dx, list, packs, batch_size, part);
  });
}

}  // namespace ck
