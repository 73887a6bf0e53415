// result[slot] = source[the slot's key], or zeros for an absent slot.
// One thread for each kWidth elements of the result. Requires rows aligned to that many.
#include "common/pack.cuh"
#include "rank/table.cuh"

namespace ck {

template <class T, class Cell, int kKey, int kWidth>
CK_KERNEL rank_expand(const T* source, T* result, const Cell* cells, TableForm form, Divisor packs,
                      VirtualBlock vblock) {
  const Table<Cell> table{cells, form};
  for (int64 i = global_thread(vblock); i < table.slots() * packs.value; i += grid_threads(vblock)) {
    const auto place = divide(i, packs);
    const Pair pair = table.pair(place.quotient);
    RawPack<T, kWidth> pack{};
    if (pair.is_present) {
      pack.load(source + (key_of<kKey>(pair) * packs.value + place.remainder) * kWidth);
    }
    pack.store(result + i * kWidth);
  }
}

}  // namespace ck
