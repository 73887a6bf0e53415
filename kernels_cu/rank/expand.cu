// A gather: result[slot] = source[the slot's key], or zeros for an absent slot.
// One thread per vector of kWidth elements. Rows must be aligned to that many.
#include "common/pack.cuh"
#include "rank/table.cuh"

namespace ck {

template <class T, class Entry, int kKey, int kWidth>
CK_KERNEL rank_expand(const T* source, T* result, const Entry* entries, TableLayout layout,
                      Divisor row_vectors, VirtualBlock vblock) {
  const Table<Entry> table{entries, layout};
  for (int64 i = global_thread(vblock); i < table.slots() * row_vectors.value;
       i += grid_threads(vblock)) {
    const auto [slot, vector] = divide(i, row_vectors);
    const Pair pair = table.pair(slot);
    RawPack<T, kWidth> pack{};
    if (pair.is_present) {
      pack.load(source + (key_of<kKey>(pair) * row_vectors.value + vector) * kWidth);
    }
    pack.store(result + i * kWidth);
  }
}

}  // namespace ck
